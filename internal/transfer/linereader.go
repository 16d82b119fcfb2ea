package transfer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"

	"golang.org/x/sync/semaphore"
)

const (
	// maxLineBytes fits the largest body with the originals of several edits.
	maxLineBytes = 128 << 20
	// heavyLineBytes is the size past which a line takes so much memory that imports take turns.
	heavyLineBytes = 8 << 20
)

var (
	errLongLine = fmt.Errorf("the line is over the limit of %d MiB", maxLineBytes>>20)
	// heavyTurn is held by the one import in the process that may read heavy lines.
	heavyTurn = semaphore.NewWeighted(1)
)

// lineReader reads one import's lines. Call close once they are all stored.
type lineReader struct {
	ctx     context.Context
	file    *bufio.Reader
	hasTurn bool
}

// next appends a line to buffer. It reads past one that is too long.
func (r *lineReader) next(buffer []byte) ([]byte, error) {
	for size := 0; ; {
		part, err := r.file.ReadSlice('\n')
		if size <= heavyLineBytes && size+len(part) > heavyLineBytes {
			if err := r.awaitTurn(); err != nil {
				return nil, err
			}
			// Growing by steps would leave several times the line behind as garbage.
			buffer = slices.Grow(buffer, maxLineBytes-len(buffer))
		}
		size += len(part)
		if size <= maxLineBytes {
			buffer = append(buffer, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case size > maxLineBytes && (err == nil || errors.Is(err, io.EOF)):
			return buffer[:0], errLongLine
		default:
			return buffer, err
		}
	}
}

func (r *lineReader) awaitTurn() error {
	if !r.hasTurn {
		if err := heavyTurn.Acquire(r.ctx, 1); err != nil {
			return err
		}
		r.hasTurn = true
	}
	// The collector paces itself by the last heavy line, and would let several more pile up.
	debug.FreeOSMemory()
	return nil
}

func (r *lineReader) close() {
	if r.hasTurn {
		heavyTurn.Release(1)
	}
}
