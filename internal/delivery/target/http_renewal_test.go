package target

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
)

// A new connection looks the host up again, so this is how a route follows DNS.
func TestBusyConnectionsAreRenewed(t *testing.T) {
	for _, secure := range []bool{false, true} {
		from := make(chan string, 1)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			from <- r.RemoteAddr
		}))
		var config HTTPConfig
		if server.EnableHTTP2 = secure; secure {
			server.StartTLS()
			config.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
		} else {
			server.Start()
		}
		t.Cleanup(server.Close)
		config.URL = server.URL
		to, err := NewHTTP(config, route.Spec{})
		require.NoError(t, err)
		connection := func() string {
			require.NoError(t, to.Deliver(t.Context(), &Delivery{Message: &reprise.Message{}}))
			return <-from
		}

		first := connection()
		require.Equal(t, first, connection())
		client := to.(*httpTarget).client
		client.renewAt = client.renewAt.Add(-poolLife)
		require.NotEqual(t, first, connection())
	}
}
