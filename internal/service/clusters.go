package service

import (
	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/engine"
)

// cluster is the clients for one version of a cluster's settings.
type cluster struct {
	engine.Brokers
	fingerprint string
}

// clustersFor keeps the clients of the clusters whose settings are as they were.
func (p *process) clustersFor(cfg *config.Config) map[string]*cluster {
	clusters := make(map[string]*cluster, len(cfg.Clusters))
	for name, settings := range cfg.Clusters {
		if old := p.clusters[name]; old != nil && old.fingerprint == settings.Fingerprint {
			clusters[name] = old
		} else {
			clusters[name] = &cluster{engine.Brokers{Cluster: settings.Cluster}, settings.Fingerprint}
		}
	}
	return clusters
}

// closeClusters spares those that are also among kept.
func closeClusters(clusters, kept map[string]*cluster) {
	for name, c := range clusters {
		if kept[name] != c {
			c.Close()
		}
	}
}
