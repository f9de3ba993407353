package lazyqueue

// This file shares deliveries between the two priorities of Settings.TwoPriorities.

// fairTurn is the last of each three turns. It goes to the older head, so that
// high priority cannot keep the rest waiting for ever.
const fairTurn = 2

// highOrNormal takes the lane of the first high message, and returns that of the
// next message. One that has come back has had its turn, and so goes first.
func (q *Queue) highOrNormal(high *lane) (*lane, outcome) {
	normal, result := q.frontOf(0)
	if result == none {
		return high, found
	} else if result != found {
		return nil, result
	}
	switch highIsBack, normalIsBack := high.headIsBack(), normal.headIsBack(); {
	case normalIsBack && !highIsBack:
		return normal, found
	case normalIsBack, !highIsBack && q.turn == fairTurn:
		return q.older(high, normal)
	}
	return high, found
}

// headIsBack tells whether the first ready message has had its turn. It does not go by
// what may have been seen: after a crash that is the whole backlog, which a new high
// message would then have to wait for.
func (l *lane) headIsBack() bool {
	first, _ := l.ready.First()
	return first < l.hadTurn
}

// endTurn follows the taking of the queue's next message.
func (q *Queue) endTurn(l *lane, seq uint64) {
	if seq >= l.hadTurn {
		l.hadTurn = seq
		q.endTurns(l, seq+1)
	}
}

// endTurns follows the taking of a lane's messages from hadTurn up to end.
func (q *Queue) endTurns(l *lane, end uint64) {
	q.turn = uint8((uint64(q.turn) + end - l.hadTurn) % (fairTurn + 1))
	l.hadTurn = end
}
