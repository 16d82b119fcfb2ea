package rocketmq

import (
	"slices"
	"sync"
)

// progress is how far one reader has come in its queue. It is safe for concurrent use.
type progress struct {
	mu sync.Mutex
	// next is the offset after all that has gone to the handler; unfinished has each open batch's first offset.
	next       int64
	unfinished []int64
	// left has the offsets of the retries that are another consumer's, in order. leftTopic is the last one's topic.
	left      []int64
	leftTopic string

	// interrupt stops the pulls and the batches that a reset makes obsolete. Until begin is called again, next is
	// where the reset leads, and what those pulls and batches report is ignored.
	interrupt func()
	resetting bool
	// overrides means that our offset must replace the broker's, even if that is higher.
	overrides bool
}

// begin says that nothing from before the last reset is still running, and how to stop what runs from now on.
func (p *progress) begin(interrupt func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unfinished, p.resetting, p.interrupt = nil, false, interrupt
}

func (p *progress) position() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.next
}

func (p *progress) moveTo(next int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resetting {
		return
	}
	if next < p.next {
		p.left, p.overrides = nil, true
	}
	p.next = next
}

func (p *progress) open(first int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unfinished = append(p.unfinished, first)
}

func (p *progress) finish(first int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.unfinished, first)
	p.unfinished = slices.Delete(p.unfinished, i, i+1)
}

// leave keeps the committed offset from passing a retry, until another member of the group has taken it there.
func (p *progress) leave(offset int64, topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.resetting {
		p.left, p.leftTopic = append(p.left, offset), topic
	}
}

// forgetLeftBelow is for retries that the broker no longer has.
func (p *progress) forgetLeftBelow(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetLeftLocked(offset)
}

func (p *progress) forgetLeftLocked(offset int64) {
	below, _ := slices.BinarySearch(p.left, offset)
	p.left = p.left[below:]
}

// leftForOthers returns how many retries wait for another consumer, and the topic of one.
func (p *progress) leftForOthers() (int, string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.left), p.leftTopic
}

// reset drops all that has been read, and goes on from another offset.
func (p *progress) reset(to int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resetLocked(to)
}

func (p *progress) resetLocked(to int64) {
	p.next, p.left, p.resetting, p.overrides = to, nil, true, true
	if p.interrupt != nil {
		p.interrupt()
	}
}

// handledUpTo is the offset below which every message has been handled.
func (p *progress) handledUpTo() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.handledLocked()
}

func (p *progress) handledLocked() int64 {
	offset := p.next
	if len(p.unfinished) > 0 && !p.resetting {
		offset = min(offset, slices.Min(p.unfinished))
	}
	if len(p.left) > 0 {
		offset = min(offset, p.left[0])
	}
	return offset
}

// reconcile takes the offset that the broker has for the group, and returns the one that it should have.
//
// A higher one than ours is an operator's or another member's, and stands. If it is past all that we have read,
// we go on from there.
func (p *progress) reconcile(stored int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.overrides {
		p.overrides = stored > p.handledLocked()
		return p.handledLocked()
	}
	p.forgetLeftLocked(stored)
	if stored > p.handledLocked() && stored >= p.next {
		p.resetLocked(stored)
	}
	return max(stored, p.handledLocked())
}
