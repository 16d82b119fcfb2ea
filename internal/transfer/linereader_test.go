package transfer

import (
	"bufio"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyOneImportAtATimeHoldsAHeavyLine(t *testing.T) {
	heavy := strings.Repeat("x", heavyLineBytes) + "\n"
	reader := func(ctx context.Context) *lineReader {
		return &lineReader{ctx: ctx, file: bufio.NewReader(strings.NewReader("light\n" + heavy))}
	}
	readBoth := func(r *lineReader) (string, error) {
		light, err := r.next(nil)
		require.NoError(t, err)
		line, err := r.next(light[:0])
		return string(line), err
	}
	first := reader(t.Context())
	line, err := readBoth(first)
	require.NoError(t, err)
	require.Len(t, line, len(heavy))

	impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = readBoth(reader(impatient))
	require.ErrorIs(t, err, context.DeadlineExceeded)

	first.close()
	second := reader(t.Context())
	defer second.close()
	_, err = readBoth(second)
	require.NoError(t, err)
}
