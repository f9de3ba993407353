package endpoint

import (
	"cmp"
	"slices"
	"time"

	"github.com/stowmq/stowmq/lazyqueue"
)

// maxIdleDeliveries is the room that an empty table may keep.
const maxIdleDeliveries = 4096

// delivery is a message that awaits the client's answer.
type delivery struct {
	tag      uint64
	ref      lazyqueue.Ref
	consumer *Consumer     // nil once it is answered
	deadline time.Duration // since the server started; 0 for none
}

// unacked holds a channel's deliveries in tag order. Answered ones leave holes,
// which are closed when they outnumber the rest, so one stuck delivery does not
// make the table grow.
type unacked struct {
	entries []delivery
	first   int // entries before it are all holes
	count   int
}

// add takes in deliveries to one consumer, whose tags count up from first.
func (u *unacked) add(to *Consumer, first uint64, run []lazyqueue.Delivery, deadline time.Duration) {
	if len(u.entries)+len(run) > cap(u.entries) && u.count <= len(u.entries)/2 {
		u.closeHoles()
	}
	from := len(u.entries)
	u.entries = slices.Grow(u.entries, len(run))[:from+len(run)]
	for i := range run {
		d := &u.entries[from+i]
		d.tag, d.ref, d.consumer, d.deadline = first+uint64(i), run[i].Ref, to, deadline
	}
	u.count += len(run)
	to.unacked += len(run)
}

func (u *unacked) closeHoles() {
	u.entries, u.first = slices.Delete(u.entries, 0, u.first), 0
	if u.count < len(u.entries) { // not if the client answers in order
		u.entries = slices.DeleteFunc(u.entries, func(d delivery) bool { return d.consumer == nil })
	}
}

// find returns where a tag is or would be, and whether it is there and unanswered.
func (u *unacked) find(tag uint64) (int, bool) {
	live := u.entries[u.first:]
	if len(live) == 0 {
		return u.first, false
	}
	// Tags are usually consecutive.
	if guess := tag - live[0].tag; guess < uint64(len(live)) && live[guess].tag == tag {
		return u.first + int(guess), live[guess].consumer != nil
	}
	i, found := slices.BinarySearchFunc(live, tag, func(d delivery, tag uint64) int { return cmp.Compare(d.tag, tag) })
	return u.first + i, found && live[i].consumer != nil
}

// take removes the delivery with a tag, or with multiple all up to it, where
// tag 0 means all. It returns false if the tag is unknown.
func (u *unacked) take(tag uint64, multiple bool, each func(run []delivery)) bool {
	from, to := u.first, len(u.entries)
	if tag != 0 || !multiple {
		i, ok := u.find(tag)
		if !ok {
			return false
		}
		to = i + 1
		if !multiple {
			from = i
		}
	}
	u.takeEntries(from, to, each)
	return true
}

// takeRange removes whatever deliveries there are with tags from first to last.
func (u *unacked) takeRange(first, last uint64, each func(run []delivery)) {
	from, _ := u.find(first)
	to := from
	for to < len(u.entries) && u.entries[to].tag <= last {
		to++
	}
	u.takeEntries(from, to, each)
}

// takeEntries calls each for every run of neighbours that have the same consumer.
func (u *unacked) takeEntries(from, to int, each func(run []delivery)) {
	for rest := u.entries[from:to]; len(rest) > 0; {
		consumer, count := rest[0].consumer, 1
		for count < len(rest) && rest[count].consumer == consumer {
			count++
		}
		run := rest[:count]
		rest = rest[count:]
		if consumer == nil {
			continue
		}
		each(run)
		for i := range run {
			run[i].consumer = nil
		}
		consumer.unacked -= count
		u.count -= count
	}
	for u.first < len(u.entries) && u.entries[u.first].consumer == nil {
		u.first++
	}
	if u.count == 0 {
		u.entries, u.first = u.entries[:0], 0
		if cap(u.entries) > maxIdleDeliveries {
			u.entries = nil
		}
	}
}

// putBack undoes take.
func (u *unacked) putBack(deliveries []delivery) {
	u.count += len(deliveries)
	// Most find their holes still there, so a rollback does not cost a pass over the table.
	var unplaced []delivery
	for _, d := range deliveries {
		d.consumer.unacked++
		if i, found := slices.BinarySearchFunc(u.entries, d, byTag); found {
			u.entries[i], u.first = d, min(u.first, i)
		} else {
			unplaced = append(unplaced, d)
		}
	}
	if len(unplaced) > 0 {
		u.closeHoles()
		u.entries = append(u.entries, unplaced...)
		slices.SortFunc(u.entries, byTag)
	}
}

func byTag(a, b delivery) int { return cmp.Compare(a.tag, b.tag) }

// mostUrgent returns the delivery with the earliest deadline, or nil.
func (u *unacked) mostUrgent() *delivery {
	var urgent *delivery
	for i := u.first; i < len(u.entries); i++ {
		if d := &u.entries[i]; d.consumer != nil && d.deadline != 0 && (urgent == nil || d.deadline < urgent.deadline) {
			urgent = d
		}
	}
	return urgent
}
