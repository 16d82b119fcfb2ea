package api

import (
	"errors"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// Sources tells the server how the running configuration reaches RocketMQ.
type Sources interface {
	// Admin returns a client for the named cluster.
	Admin(cluster string) (*rocketmq.Admin, error)
	// Subscription is nil unless the configuration has the route, and the route consumes a topic.
	Subscription(route string) *rocketmq.Subscription
}

func (s *Server) adminFor(spec route.Spec) (*rocketmq.Admin, error) {
	if s.options.Sources == nil {
		return nil, errors.New("this service has no name server")
	}
	return s.options.Sources.Admin(spec.Cluster)
}
