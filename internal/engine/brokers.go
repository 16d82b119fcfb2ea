package engine

import (
	"sync"

	"github.com/reprise-mq/reprise/internal/rocketmq"
)

// Brokers is one RocketMQ cluster, with the clients that its routes share. It connects at their first use.
type Brokers struct {
	Cluster rocketmq.Cluster

	mu     sync.Mutex
	sender *rocketmq.Sender
	admin  *rocketmq.Admin
}

// Sender returns the process's one sender for the cluster.
func (b *Brokers) Sender() (_ *rocketmq.Sender, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sender == nil {
		b.sender, err = rocketmq.NewSender(b.Cluster)
	}
	return b.sender, err
}

// Admin is like Sender.
func (b *Brokers) Admin() (_ *rocketmq.Admin, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.admin == nil {
		b.admin, err = rocketmq.NewAdmin(b.Cluster)
	}
	return b.admin, err
}

// Close is for when no route uses the cluster any more.
func (b *Brokers) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sender != nil {
		b.sender.Close()
	}
	if b.admin != nil {
		b.admin.Close()
	}
}
