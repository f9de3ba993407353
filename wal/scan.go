package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/stowmq/stowmq/internal/vfs"
)

// Survey is what a pass over a segment found.
type Survey struct {
	// Faults has the offset of each unreadable stretch. A missing seal is one.
	Faults []int64
	// End is where the whole commits before the first fault end, not counting a seal.
	End int64
	// proven is the furthest offset that any block says was synced.
	proven int64
	// Written is where the last block with a good header ends.
	Written int64
}

// Torn reports whether the segment ends in what an interrupted write may leave,
// provided that it is the newest. A fault in bytes known to be synced is damage.
func (s Survey) Torn() bool { return len(s.Faults) > 0 && s.proven <= s.End }

// Salvage passes every readable block that has a payload to visit, which must
// Retain a block to keep it.
func (r *Reader) Salvage(visit func(*Block) error) (Survey, error) {
	return r.scan(func(b *Block, _, _ bool) error {
		if len(b.Data) == 0 {
			return nil
		}
		return visit(b)
	})
}

// Replay is like Salvage, but passes on only the whole commits before the first fault.
func (r *Reader) Replay(visit func(*Block) error) (Survey, error) {
	var commit []*Block
	discard := func() {
		for _, b := range commit {
			b.Release()
		}
		commit = commit[:0]
	}
	defer discard()
	return r.scan(func(b *Block, endsCommit, afterFault bool) error {
		if afterFault {
			return nil
		}
		if len(b.Data) > 0 {
			b.Retain()
			commit = append(commit, b)
		}
		if !endsCommit {
			return nil
		}
		defer discard()
		for _, b := range commit {
			if err := visit(b); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Reader) scan(visit func(b *Block, endsCommit, afterFault bool) error) (Survey, error) {
	survey := Survey{End: PageSize, proven: PageSize, Written: PageSize}
	for offset := int64(PageSize); ; {
		h, err := r.readBlockHeader(offset, r.size)
		if errors.Is(err, ErrDamaged) {
			survey.Faults = append(survey.Faults, offset)
			offset, h, err = r.findBlockHeader(offset + 1)
			if errors.Is(err, ErrDamaged) {
				return survey, nil
			}
		}
		if err != nil {
			return survey, err
		}
		next := h.next(offset)
		survey.proven, survey.Written = max(survey.proven, h.synced), min(next, r.size)

		block, err := r.readPayload(h, offset, r.size)
		if err == nil {
			err = visit(block, h.flags&flagCommitEnd != 0, len(survey.Faults) > 0)
			block.Release()
		} else if errors.Is(err, ErrDamaged) {
			survey.Faults, err = append(survey.Faults, offset), nil
		}
		if err != nil || h.flags&flagSeal != 0 {
			return survey, err
		}
		if h.flags&flagCommitEnd != 0 && len(survey.Faults) == 0 {
			survey.End = next
		}
		offset = next
	}
}

// findBlockHeader returns the first good block header from offset on, or ErrDamaged.
func (r *Reader) findBlockHeader(offset int64) (int64, blockHeader, error) {
	tag := binary.LittleEndian.AppendUint32(nil, r.Segment.tag())
	for {
		window, err := r.atLeast(offset, blockHeaderSize, r.size)
		if err != nil {
			return 0, blockHeader{}, err
		}
		i := bytes.Index(window, tag)
		if i < 0 {
			offset += int64(len(window) - len(tag) + 1)
			continue
		}
		offset += int64(i)
		if h, err := r.readBlockHeader(offset, r.size); !errors.Is(err, ErrDamaged) {
			return offset, h, err
		}
		offset++
	}
}

// CopyTo writes the file's bytes from offset to end at the start of dst.
func (r *Reader) CopyTo(dst io.WriterAt, offset, end int64) error {
	return r.each(offset, end, end, func(at int64, chunk []byte) error {
		_, err := dst.WriteAt(chunk, at-offset)
		return err
	})
}

// SealTail makes the commits that a survey accepted durable, cuts off what
// follows them and seals the segment. r must have the file at path open. It
// returns the file's new size.
func (r *Reader) SealTail(fs vfs.FS, path string, survey Survey) (size int64, err error) {
	w := NewWriter(survey.End - survey.proven + PageSize)
	if err := w.open(fs, path, r.Segment, survey.proven); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()

	// After a failed sync Linux can keep pages that never reached the disk
	// cached as clean. Only writing them again makes the next sync cover them.
	// The padding of the last page may be missing from the file.
	err = r.each(survey.proven, min(survey.End, r.size), survey.End, func(_ int64, chunk []byte) error {
		w.write(chunk)
		return nil
	})
	if err != nil {
		return 0, err
	}
	w.zeroUpTo(int(pageCeil(int64(w.buffered))))
	w.Seal()
	// Were the seal ever damaged, a scan must not find the cut commits behind it.
	if err := w.file.Truncate(w.Offset()); err != nil {
		return 0, err
	}
	// This makes the accepted commits safe before anything is built on them.
	return w.Offset(), w.Sync()
}
