// Package client calls Reprise's HTTP API. A refusal by the service is a
// *wire.Problem, and no answer at all is an ErrUnreachable.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	pageSize        = 1000
	maxProblemBytes = 64 << 10
	// maxQueryIDs keeps a URL within what servers and proxies take.
	maxQueryIDs = 5000
)

// ErrUnreachable means that no answer came. A change may still have been made.
var ErrUnreachable = errors.New("no answer from Reprise")

// Client is safe for concurrent use. Its calls have no timeout but their context's.
type Client struct {
	base         *url.URL
	token, actor string
	http         *http.Client
}

// New returns a client of the service at baseURL. The token may be empty. The
// actor names the caller in the audit trail of a service without tokens.
func New(baseURL, token, actor string) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(baseURL), "/"))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		return nil, errors.New("the service's address must start with http:// or https://, as in http://127.0.0.1:8080: check REPRISE_URL or --url")
	}
	// Following a redirect would turn a POST into a GET, and could pass the token on.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: base, token: strings.TrimSpace(token), actor: actor, http: &http.Client{CheckRedirect: stay}}, nil
}

// Stream sends a request to a path under /v1, and returns a 2xx response whose
// body the caller closes. The path must be escaped already; body may be nil.
func (c *Client) Stream(ctx context.Context, method, path string, query url.Values, contentType string, body io.Reader) (*http.Response, error) {
	if len(query["id"]) > maxQueryIDs {
		return nil, fmt.Errorf("a search takes %d IDs at a time, not %d: split the list, or use a filter", maxQueryIDs, len(query["id"]))
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+"/v1"+path, body)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set(wire.ActorHeader, url.PathEscape(c.actor))
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("%w at %s (%w): start it with `reprise serve`, or set REPRISE_URL to where it runs", ErrUnreachable, c.base.Redacted(), errors.Unwrap(err))
	case response.StatusCode/100 == 2:
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, c.problem(response)
}

func (c *Client) problem(response *http.Response) *wire.Problem {
	var problem wire.Problem
	err := json.NewDecoder(io.LimitReader(response.Body, maxProblemBytes)).Decode(&problem)
	problem.Status = response.StatusCode
	switch {
	case err != nil || problem.Detail == "":
		problem.Detail = fmt.Sprintf("%s answered %s, and not as Reprise would: check REPRISE_URL and any proxy on the way", c.base.Redacted(), response.Status)
	case problem.Status == http.StatusUnauthorized:
		problem.Detail += " (this command takes its token from REPRISE_TOKEN)"
	}
	return &problem
}

// Call is Stream for an endpoint that answers with JSON.
func Call[T any](ctx context.Context, c *Client, method, path string, query url.Values, contentType string, body io.Reader) (T, error) {
	var result T
	response, err := c.Stream(ctx, method, path, query, contentType, body)
	if err != nil {
		return result, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return result, fmt.Errorf("%w at %s, or only part of one: %w", ErrUnreachable, c.base.Redacted(), err)
	}
	if err := json.Unmarshal(answer, &result); err != nil {
		return result, fmt.Errorf("%s did not answer as Reprise would (%w): check REPRISE_URL", c.base.Redacted(), err)
	}
	return result, nil
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	return Call[T](ctx, c, http.MethodGet, path, query, "", nil)
}

func post[T any](ctx context.Context, c *Client, path string, query url.Values, request any) (T, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return *new(T), err
	}
	return Call[T](ctx, c, http.MethodPost, path, query, "application/json", bytes.NewReader(body))
}

// page is the shape that all the API's lists share.
type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// list yields up to limit items, or all if limit is 0, fetching pages as they
// are needed. An error is the last thing it yields.
func list[T any](ctx context.Context, c *Client, path string, query url.Values, limit int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query.Del("cursor")
		for seen := 0; limit <= 0 || seen < limit; {
			size := pageSize
			if limit > 0 {
				size = min(size, limit-seen)
			}
			query.Set("limit", strconv.Itoa(size))
			p, err := get[page[T]](ctx, c, path, query)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range p.Items {
				if !yield(item, nil) {
					return
				}
			}
			if p.Next == "" {
				return
			}
			seen += len(p.Items)
			query.Set("cursor", p.Next)
		}
	}
}

// params builds a query from pairs of name and value, leaving out empty values.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}
