package alerts

import (
	"fmt"
	"strings"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// maxDigestBytes is WeCom's limit, the lowest of the four services'.
	maxDigestBytes = 2048
	maxLineBytes   = 1000
	maxLinkBytes   = 500
)

// inert swaps the characters from which chat services make mentions, tags and
// disguised links for ones that look alike. A cause is a handler's text, and may quote anybody's.
var inert = strings.NewReplacer("@", "＠", "<", "‹", ">", "›", "](", "] (")

// digest is one chat message: a line for each alert that fits, and a count of the others.
func digest(alerts []view.Alert, link string) string {
	// A DingTalk or Feishu robot can require a keyword, and "Reprise" is in every message.
	const line, others = "[Reprise] %s\n", "… and %d more: see `reprise alerts`\n"
	var text strings.Builder
	room := maxDigestBytes - len(link) - len(fmt.Sprintf(others, len(alerts)))
	for i, alert := range alerts {
		next := fmt.Sprintf(line, cause.Shorten(inert.Replace(alert.Summary), maxLineBytes))
		if text.Len()+len(next) > room {
			fmt.Fprintf(&text, others, len(alerts)-i)
			break
		}
		text.WriteString(next)
	}
	return strings.TrimSpace(text.String() + link)
}
