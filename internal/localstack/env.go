package localstack

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Env says where a stack's servers are. The fields of servers that were left
// out are empty.
type Env struct {
	DatabaseURL       string
	TemporalAddress   string
	TemporalNamespace string
	TemporalUIURL     string
	// NameServer is host:port, or two of them joined by a semicolon.
	NameServer string
	Broker     string
	// The rest are set only with their flags: --pooler, --standby, --second-master, --slave, --proxy and --tls.
	Pooler, Standby          string
	SecondBroker, Slave      string
	ProxyGRPC, ProxyRemoting string
	TLSCA, TLSCert, TLSKey   string
}

func (e *Env) variables() map[string]*string {
	return map[string]*string{
		"DATABASE_URL":            &e.DatabaseURL,
		"DATABASE_POOLER":         &e.Pooler,
		"DATABASE_STANDBY":        &e.Standby,
		"TEMPORAL_ADDRESS":        &e.TemporalAddress,
		"TEMPORAL_NAMESPACE":      &e.TemporalNamespace,
		"TEMPORAL_UI_URL":         &e.TemporalUIURL,
		"ROCKETMQ_NAMESRV":        &e.NameServer,
		"ROCKETMQ_BROKER":         &e.Broker,
		"ROCKETMQ_SECOND_BROKER":  &e.SecondBroker,
		"ROCKETMQ_SLAVE":          &e.Slave,
		"ROCKETMQ_PROXY_GRPC":     &e.ProxyGRPC,
		"ROCKETMQ_PROXY_REMOTING": &e.ProxyRemoting,
		"ROCKETMQ_TLS_CA":         &e.TLSCA,
		"ROCKETMQ_TLS_CERT":       &e.TLSCert,
		"ROCKETMQ_TLS_KEY":        &e.TLSKey,
	}
}

// ReadEnv reads the stack.env of the stack that is running in dataDir.
func ReadEnv(dataDir string) (Env, error) {
	text, err := os.ReadFile(filepath.Join(dataDir, "stack.env"))
	if err != nil {
		return Env{}, fmt.Errorf("no stack is ready in %s: %w", dataDir, err)
	}
	var env Env
	variables := env.variables()
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if field := variables[key]; field != nil {
			*field = value
		}
	}
	return env, nil
}

// Environ returns the fields that are set as KEY=VALUE pairs, to append to
// os.Environ for a child process.
func (e Env) Environ() []string {
	var pairs []string
	for key, field := range e.variables() {
		if *field != "" {
			pairs = append(pairs, key+"="+*field)
		}
	}
	slices.Sort(pairs)
	return pairs
}
