package rocketmq

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// Errors from this package wrap one of these where it applies, and add the cause and the fix.
var (
	// ErrInvalid is permanent: RocketMQ will never accept this message, name or filter.
	ErrInvalid = errors.New("not valid for RocketMQ")
	// ErrUnreachable is an outage: no answer came.
	ErrUnreachable = errors.New("RocketMQ is unreachable")
	// ErrMaybeStored comes with a failed send that the broker may have carried out all the same.
	ErrMaybeStored = errors.New("it may have been stored")
	// ErrDenied means wrong ACL credentials or a missing permission.
	ErrDenied = errors.New("RocketMQ denied access")
	// ErrReadOnly is an outage: no broker takes writes to the topic, as during maintenance.
	ErrReadOnly = errors.New("RocketMQ takes no writes")
	// ErrNoTopic means that no running broker has the topic. A name server forgets a stopped broker's topics, so
	// the name need not be wrong.
	ErrNoTopic = errors.New("no such topic")
	// ErrNoGroup means that no running broker has the consumer group. As with a topic, the name need not be wrong.
	ErrNoGroup = errors.New("no such consumer group")
	// ErrOtherSubscription is an [ErrInvalid]: the group has members that read other topics, or filter differently.
	ErrOtherSubscription = fmt.Errorf("%w: a group's members must subscribe alike", ErrInvalid)
	// ErrNotServed means that the server does not know the request: it is an old broker, or a proxy.
	ErrNotServed = errors.New("RocketMQ does not serve this request here")
	// ErrGroupOffline is an outage: a hand-back would wait on the broker, where it can expire.
	ErrGroupOffline = errors.New("the consumer group is offline")
	// ErrCannotHandBack means that the group exists, but its consumers would never see a hand-back.
	ErrCannotHandBack = errors.New("cannot hand back")
)

// IsWithheld reports whether a server will never answer a question, for lack of a right or because it is a proxy.
func IsWithheld(err error) bool { return errors.Is(err, ErrDenied) || errors.Is(err, ErrNotServed) }

// statusError explains a response that is not a success.
func statusError(addr string, response remoting.Command) error {
	// Remarks go on to a FAQ link or a stack trace.
	remark, _, _ := strings.Cut(response.Remark, "\n")
	switch status := response.Code; {
	case status == statusNoPermission && strings.Contains(remark, "sending message is forbidden"):
		return fmt.Errorf("%w: %s says %q", ErrReadOnly, addr, remark)
	case status == statusNoPermission, strings.Contains(remark, "AclException"):
		return fmt.Errorf("%w: %s says %q; check the access key, the secret key and their permissions", ErrDenied, addr, remark)
	case status == statusMessageIllegal, status == statusBadSubscription:
		return fmt.Errorf("%w: %s says %q", ErrInvalid, addr, remark)
	case status == statusNotSupported:
		return fmt.Errorf("%w: %s says %q", ErrNotServed, addr, remark)
	case status == statusNoTopic:
		return fmt.Errorf("%w: %s says %q", ErrNoTopic, addr, remark)
	case status == statusNoGroup:
		return fmt.Errorf("%w: %s says %q", ErrNoGroup, addr, remark)
	default:
		return fmt.Errorf("%s answered with status %d: %q", addr, status, remark)
	}
}
