package rocketmq

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Cluster says where RocketMQ is and who we are.
type Cluster struct {
	// NameServers are host:port pairs. One that answers is enough.
	NameServers []string
	// AccessKey and SecretKey are ACL credentials; leave both empty for a cluster without ACL.
	AccessKey, SecretKey string
	// SecurityToken goes with temporary credentials, as cloud vendors issue them.
	SecurityToken string
	// TLS is nil for plain TCP. It serves for name servers and brokers alike.
	TLS *tls.Config
}

var errNoNameServer = errors.New("no RocketMQ name server is set; give one as host:port, such as 127.0.0.1:9876")

// ParseNameServers reads a list separated by semicolons, commas or spaces. The port defaults to 9876.
// The http:// prefix that rocketmq-client-go needs before a host name is accepted.
func ParseNameServers(list string) ([]string, error) {
	var servers []string
	for _, entry := range strings.FieldsFunc(list, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) }) {
		addr := strings.TrimPrefix(entry, "http://")
		if !strings.Contains(addr, ":") {
			addr += ":9876"
		}
		host, port, splitErr := net.SplitHostPort(addr)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if splitErr != nil || portErr != nil || number == 0 || host == "" || strings.ContainsAny(host, `/@"'`) {
			return nil, fmt.Errorf("name server %q is not host:port, such as 127.0.0.1:9876", entry)
		}
		if !slices.Contains(servers, addr) {
			servers = append(servers, addr)
		}
	}
	if len(servers) == 0 {
		return nil, errNoNameServer
	}
	return servers, nil
}

// RetryTopic names the topic through which a group's consumers get retries and hand-backs.
func RetryTopic(group string) string { return retryPrefix + group }

// DeadLetterTopic names the topic in which the broker keeps a group's dead letters.
func DeadLetterTopic(group string) string { return deadLetterPrefix + group }

func isDeadLetterTopic(topic string) bool { return strings.HasPrefix(topic, deadLetterPrefix) }

// IsGroupTopic reports whether the broker keeps the topic for a consumer group.
func IsGroupTopic(topic string) bool {
	return strings.HasPrefix(topic, retryPrefix) || isDeadLetterTopic(topic)
}

const maxTopicLength = 127

var namePattern = regexp.MustCompile(`^[%|a-zA-Z0-9_-]+$`)

// CheckTopic returns an [ErrInvalid] if no topic can have this name.
func CheckTopic(name string) error { return checkName("topic", name, maxTopicLength) }

// CheckGroup returns an [ErrInvalid] if no consumer group can have this name. It must fit in its retry topic's.
func CheckGroup(name string) error { return checkName("group", name, maxTopicLength-len(retryPrefix)) }

func checkName(kind, name string, limit int) error {
	if len(name) > limit || !namePattern.MatchString(name) {
		return fmt.Errorf("%w: %s name %.200q must be 1 to %d letters, digits or the signs _ - %% |", ErrInvalid, kind, name, limit)
	}
	return nil
}
