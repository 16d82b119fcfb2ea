package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// Export starts a download, which the caller closes, and says how many dead letters were selected.
func (c *Client) Export(ctx context.Context, filter view.Filter, format string) (io.ReadCloser, int64, error) {
	query := filter.Query()
	query.Set("format", format)
	response, err := c.Stream(ctx, http.MethodGet, "/dead-letters/export", query, "", nil)
	if err != nil {
		return nil, 0, err
	}
	selected, err := strconv.ParseInt(response.Header.Get(wire.SelectedHeader), 10, 64)
	if err != nil {
		_ = response.Body.Close() // Nothing was read.
		return nil, 0, fmt.Errorf("%s did not answer as Reprise would: check REPRISE_URL and any proxy on the way", c.base.Redacted())
	}
	return response.Body, selected, nil
}

// Import uploads a file.
func (c *Client) Import(ctx context.Context, file io.Reader, options wire.ImportOptions) (wire.ImportResult, error) {
	return Call[wire.ImportResult](ctx, c, http.MethodPost, "/dead-letters/import", options.Query(), "application/octet-stream", file)
}
