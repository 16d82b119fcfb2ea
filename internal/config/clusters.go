package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

// Cluster is a RocketMQ cluster. It has no name servers when none is set, and then no route needs it.
type Cluster struct {
	rocketmq.Cluster
	// Fingerprint changes with its settings, and with the content of the files that they name.
	Fingerprint string
}

type rocketMQSection struct {
	NameServers   []string        `yaml:"name_servers"`
	AccessKey     string          `yaml:"access_key"`
	SecretKey     string          `yaml:"secret_key"`
	SecurityToken string          `yaml:"security_token"`
	TLS           *tlsfiles.Files `yaml:"tls"`
}

// buildClusters gives the default cluster the empty name. Only that one takes the ROCKETMQ_ variables,
// so that its credentials are never sent to another.
func buildClusters(top place, file fileSection, getenv func(string) string) map[string]Cluster {
	clusters := map[string]Cluster{"": file.RocketMQ.build(top.key("rocketmq"), getenv)}
	for _, name := range slices.Sorted(maps.Keys(file.Clusters)) {
		at, section := top.key("clusters").key(name), file.Clusters[name]
		if name == "" || len(section.NameServers) == 0 {
			at.failf("give the cluster a name and its name_servers")
			continue
		}
		clusters[name] = section.build(at, func(string) string { return "" })
	}
	return clusters
}

func (s rocketMQSection) build(at place, getenv func(string) string) Cluster {
	cluster := rocketmq.Cluster{
		AccessKey:     cmp.Or(s.AccessKey, getenv("ROCKETMQ_ACCESS_KEY")),
		SecretKey:     cmp.Or(s.SecretKey, getenv("ROCKETMQ_SECRET_KEY")),
		SecurityToken: cmp.Or(s.SecurityToken, getenv("ROCKETMQ_SECURITY_TOKEN")),
	}
	var err error
	if s.TLS != nil {
		cluster.TLS, err = s.TLS.Load()
	} else {
		cluster.TLS, err = tlsfiles.ForRocketMQ(getenv)
	}
	at.key("tls").check(err)
	if (cluster.AccessKey == "") != (cluster.SecretKey == "") {
		at.failf("give both access_key and secret_key (or ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY), or neither")
	}
	list, origin := strings.Join(s.NameServers, ";"), ""
	if list == "" {
		list, origin = getenv("ROCKETMQ_NAMESRV"), "from ROCKETMQ_NAMESRV: "
	}
	if list != "" {
		if cluster.NameServers, err = rocketmq.ParseNameServers(list); err != nil {
			at.key("name_servers").failf("%s%v", origin, err)
		}
	}
	return Cluster{cluster, fingerprint(s, s.TLS)}
}

// RoutesOn returns the routes of one cluster.
func (c *Config) RoutesOn(cluster string) []Route {
	return slices.DeleteFunc(slices.Clone(c.Routes), func(r Route) bool { return r.Spec.Cluster != cluster })
}
