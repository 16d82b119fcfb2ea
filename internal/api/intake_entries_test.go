package api_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

const crowdedIntake = "/v1/routes/crowded/messages"

func serveCrowded(t *testing.T) client {
	e := enginetest.New(t)
	e.Add(route.Spec{Name: "crowded"}, target.Handler(func(context.Context, *reprise.Message) error { return nil }))
	return serve(t, api.Options{Engine: e.Engine})
}

// crowded is the start of a request with n messages of 10,000 properties each. "]}" ends it.
func crowded(n int) string {
	properties := make([]string, 10_000)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"%x":""`, i)
	}
	messages := make([]string, n)
	for i := range messages {
		messages[i] = fmt.Sprintf(`{"id":"m-%d","properties":{%s}}`, i, strings.Join(properties, ","))
	}
	return `{"messages":[` + strings.Join(messages, ",")
}

func TestIntakeWithTooManyKeysAndPropertiesIsRefusedAtAStatedLimit(t *testing.T) {
	t.Parallel()
	c := serveCrowded(t)
	// Twice, because a refused request must give back the room that it took.
	for range 2 {
		c.post(crowdedIntake, crowded(150)+"]}").refused(http.StatusRequestEntityTooLarge, "over 1000000 keys and properties")
	}
	c.post(crowdedIntake, `{"messages":[{"id":"m","keys":[`+strings.Repeat(`"",`, 1<<20)+`""]}]}`).
		refused(http.StatusRequestEntityTooLarge, "messages[0]: the keys and properties are over the limit")
	require.Equal(t, 2, as[wire.IntakeResult](c.post(crowdedIntake, crowded(2)+"]}")).Accepted)
}

func TestIntakesUnderWayShareOneLimitOnKeysAndProperties(t *testing.T) {
	t.Parallel()
	handler, err := api.New(api.Options{Engine: enginetest.New(t).Engine})
	require.NoError(t, err)
	post := func(body io.Reader, length int) int {
		request := httptest.NewRequest(http.MethodPost, "http://localhost"+crowdedIntake, body)
		request.ContentLength = int64(length)
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, request)
		return recorder.Code
	}
	// A write to a pipe returns once it has been read, so by then this request holds most of the room.
	start := crowded(100) + strings.Repeat(" ", 4<<20)
	body, sender := io.Pipe()
	held := make(chan int)
	go func() { held <- post(body, len(start)+2) }()
	_, err = io.WriteString(sender, start)
	require.NoError(t, err)

	other := crowded(50) + "]}"
	require.Equal(t, http.StatusServiceUnavailable, post(strings.NewReader(other), len(other)))

	require.NoError(t, sender.Close())
	require.Equal(t, http.StatusBadRequest, <-held)
	// It is now read to its end, and fails only because there is no such route.
	require.Equal(t, http.StatusNotFound, post(strings.NewReader(other), len(other)))
}
