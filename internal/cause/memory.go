package cause

import (
	"sync"

	"github.com/reprise-mq/reprise"
)

// remembered bounds a Memory.
const remembered = 1000

// Memory saves holding every error of a storm against its message. Words that one message's error had, although that
// message did not, are the handler's own. So when another error folds to the same cause, they are not copies either.
// The zero Memory is ready, and safe for concurrent use.
type Memory struct {
	mu sync.RWMutex
	// own has the causes from which nothing had to be hidden.
	own map[string]bool
}

// Of is like the function of that name.
func (known *Memory) Of(errorText string, m *reprise.Message) string {
	unhidden := foldFailure(errorText, foldPatterns)
	known.mu.RLock()
	isOwn := known.own[unhidden]
	known.mu.RUnlock()
	if isOwn {
		return unhidden
	}
	cause := Of(errorText, m)
	if cause == unhidden {
		known.mu.Lock()
		defer known.mu.Unlock()
		if known.own == nil || len(known.own) == remembered {
			known.own = map[string]bool{}
		}
		known.own[cause] = true
	}
	return cause
}
