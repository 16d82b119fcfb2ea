package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
)

var proxyJVMFlags = []string{"-Xms64m", "-Xmx512m", "-XX:TieredStopAtLevel=1"}

// planProxy runs RocketMQ's proxy in cluster mode, in which the brokers do not see the consumers behind it.
func (s *stack) planProxy(home rocketMQHome, nameServers chain) (*server, error) {
	grpcPort, grpcErr := s.ports.pick("proxy-grpc", 8081)
	remotingPort, remotingErr := s.ports.pick("proxy-remoting", 8082)
	if err := errors.Join(grpcErr, remotingErr); err != nil {
		return nil, err
	}
	s.export("ROCKETMQ_PROXY_GRPC", address(grpcPort))
	s.export("ROCKETMQ_PROXY_REMOTING", address(remotingPort))
	home.conf["proxy.conf"] = fmt.Sprintf(`{
  "rocketMQClusterName": "DefaultCluster",
  "proxyMode": "cluster",
  "namesrvAddr": %q,
  "grpcServerPort": %d,
  "remotingListenPort": %d,
  "remotingAccessAddr": %[4]q,
  "localServeAddr": %[4]q,
  "useEndpointPortFromRequest": true,
  "topicRouteServiceCacheRefreshSeconds": 1
}`, addressList(nameServers), grpcPort, remotingPort, loopback)
	return &server{
		name:       "proxy",
		address:    address(grpcPort),
		logPath:    s.logPath("proxy"),
		stopSignal: syscall.SIGTERM,
		command:    home.command(proxyJVMFlags, "org.apache.rocketmq.proxy.ProxyStartup", "proxy", "-pc"),
		// The remoting port opens after the gRPC one. Any answer will do.
		probe: func(ctx context.Context) error {
			_, err := s.remoting.ask(ctx, address(remotingPort), request{code: clusterInfoRequest})
			return err
		},
	}, writeFiles(filepath.Join(home.dir, "conf"), home.conf)
}
