package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

func TestSettingsThatWouldWidenATeamsReachAreRefused(t *testing.T) {
	const token = "tokens:\n  a:\n    secret: 0123456789abcdef\n    role: read\n    routes:"
	for file, want := range map[string]string{
		token + "\n":           "this is empty",
		token + " []":          "routes is empty",
		token + ` [""]`:        "neither a route's name nor a pattern",
		token + ` ["shop-.+"]`: "neither a route's name nor a pattern",
		"alerts: {webhooks: [{url: 'http://127.0.0.1/', routes: []}]}": "routes is empty",
		"routes: {a: {cluster: eu, target: {topic: t}}}":               `there is no cluster "eu"`,
		"clusters: {eu: {access_key: k, secret_key: s}}":               "name_servers",
		"tls: {cert: cert.pem}":                                        "both cert and key",
	} {
		_, err := config.Parse("reprise.yaml", []byte(file), func(string) string { return "" })
		require.ErrorContains(t, err, want, file)
	}
}

func TestClustersShareNeitherCredentialsNorGroups(t *testing.T) {
	const file = `
clusters: {eu: {name_servers: "eu:9876"}}
routes:
  here: {source: {consume: {topic: t, group: g}}, target: {topic: u}}
  there: {cluster: eu, source: {consume: {topic: u, group: g}}, target: {topic: t}}`
	env := map[string]string{"ROCKETMQ_NAMESRV": "us:9876", "ROCKETMQ_ACCESS_KEY": "key", "ROCKETMQ_SECRET_KEY": "secret"}
	cfg, err := config.Parse("reprise.yaml", []byte(file), func(name string) string { return env[name] })
	require.NoError(t, err)
	require.Equal(t, rocketmq.Cluster{NameServers: []string{"eu:9876"}}, cfg.Clusters["eu"].Cluster)
	require.Equal(t, "key", cfg.Clusters[""].AccessKey)
}
