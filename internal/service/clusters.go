package service

import (
	"errors"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

// cluster is the clients for one version of a cluster's settings.
type cluster struct {
	engine.Brokers
	fingerprint string
}

// clusterSet is by name.
type clusterSet map[string]*cluster

// clustersFor keeps the clients of the clusters whose settings are as they were.
func (p *process) clustersFor(cfg *config.Config) clusterSet {
	clusters := make(clusterSet, len(cfg.Clusters))
	for name, settings := range cfg.Clusters {
		if old := (*p.clusters.Load())[name]; old != nil && old.fingerprint == settings.Fingerprint {
			clusters[name] = old
		} else {
			clusters[name] = &cluster{engine.Brokers{Cluster: settings.Cluster}, settings.Fingerprint}
		}
	}
	return clusters
}

// close spares those that are also among kept.
func (clusters clusterSet) close(kept clusterSet) {
	for name, c := range clusters {
		if kept[name] != c {
			c.Close()
		}
	}
}

// Admin implements api.Sources.
func (p *process) Admin(name string) (*rocketmq.Admin, error) {
	c := (*p.clusters.Load())[name]
	if c == nil || len(c.Cluster.NameServers) == 0 {
		return nil, errors.New("the configuration has no name server for its cluster")
	}
	return c.Admin()
}

// Subscription implements api.Sources.
func (p *process) Subscription(route string) *rocketmq.Subscription {
	for _, r := range p.inForce.Load().Routes {
		if r.Spec.Name == route {
			return r.Consume
		}
	}
	return nil
}
