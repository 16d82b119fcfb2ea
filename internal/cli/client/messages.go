package client

import (
	"context"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// Submit hands a route messages that have failed once. It returns after they are committed.
func (c *Client) Submit(ctx context.Context, route string, messages ...wire.IntakeMessage) (wire.IntakeResult, error) {
	return post[wire.IntakeResult](ctx, c, "/routes/"+url.PathEscape(route)+"/messages", nil, wire.IntakeRequest{Messages: messages})
}

// DeadLetters lists up to limit matches, newest first. Here and in the other lists, 0 is no limit.
func (c *Client) DeadLetters(ctx context.Context, filter view.Filter, limit int) iter.Seq2[view.DeadLetter, error] {
	return list[view.DeadLetter](ctx, c, "/dead-letters", filter.Query(), limit)
}

// CountDeadLetters counts the matches.
func (c *Client) CountDeadLetters(ctx context.Context, filter view.Filter) (int64, error) {
	count, err := get[wire.Count](ctx, c, "/dead-letters/count", filter.Query())
	return count.Count, err
}

// Causes returns the largest groups of like failures among the matches.
func (c *Client) Causes(ctx context.Context, filter view.Filter, limit int) (view.Causes, error) {
	query := filter.Query()
	query.Set("limit", strconv.Itoa(limit))
	return get[view.Causes](ctx, c, "/dead-letters/causes", query)
}

// Discard gives up on dead letters.
func (c *Client) Discard(ctx context.Context, request wire.BulkRequest) (view.BulkResult, error) {
	return post[view.BulkResult](ctx, c, "/dead-letters/discard", nil, request)
}

// Restore undoes a discard.
func (c *Client) Restore(ctx context.Context, request wire.BulkRequest) (view.BulkResult, error) {
	return post[view.BulkResult](ctx, c, "/dead-letters/restore", nil, request)
}

// Retries lists waiting messages, newest first.
func (c *Client) Retries(ctx context.Context, filter view.Filter, limit int) iter.Seq2[view.Retry, error] {
	return list[view.Retry](ctx, c, "/retries", filter.Query(), limit)
}

// CountRetries counts the waiting messages that match.
func (c *Client) CountRetries(ctx context.Context, filter view.Filter) (int64, error) {
	count, err := get[wire.Count](ctx, c, "/retries/count", filter.Query())
	return count.Count, err
}

// BlockedKeys lists the order keys that have been blocked longest. An empty route matches all.
func (c *Client) BlockedKeys(ctx context.Context, route string, limit int) (view.BlockedKeys, error) {
	return get[view.BlockedKeys](ctx, c, "/retries/blocked", params("route", route, "limit", number(int64(limit))))
}

// CountBlockedBy counts the messages that the matching dead letters block.
func (c *Client) CountBlockedBy(ctx context.Context, filter view.Filter) (int64, error) {
	count, err := get[wire.Count](ctx, c, "/dead-letters/blocking", filter.Query())
	return count.Count, err
}

// RetryNow ends the wait of the messages that match.
func (c *Client) RetryNow(ctx context.Context, request wire.BulkRequest) (view.BulkResult, error) {
	return post[view.BulkResult](ctx, c, "/retries/now", nil, request)
}

// Park moves waiting messages to the DLQ.
func (c *Client) Park(ctx context.Context, request wire.BulkRequest) (view.BulkResult, error) {
	return post[view.BulkResult](ctx, c, "/retries/park", nil, request)
}

// Message finds one message by Reprise's number or its message ID. The route
// may be empty unless several routes hold that message ID.
func (c *Client) Message(ctx context.Context, id, route string) (view.Message, error) {
	return get[view.Message](ctx, c, "/messages/"+url.PathEscape(id), params("route", route))
}

// Body returns a message's whole body: the current one if revision is 0.
func (c *Client) Body(ctx context.Context, id int64, revision int) ([]byte, error) {
	response, err := c.Stream(ctx, http.MethodGet, "/messages/"+number(id)+"/body", params("revision", number(int64(revision))), "", nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}

// Edit changes a parked message.
func (c *Client) Edit(ctx context.Context, id int64, request wire.EditRequest) (view.Message, error) {
	return post[view.Message](ctx, c, "/messages/"+number(id)+"/edit", nil, request)
}

// number is empty for 0, which no ID has.
func number(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
