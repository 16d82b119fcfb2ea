package main

import (
	"context"
	"fmt"
	"time"

	uiserver "github.com/temporalio/ui-server/v2/server"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	uioptions "github.com/temporalio/ui-server/v2/server/server_options"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	controller "go.temporal.io/auto-scaled-workers/wci/client"
	temporalcluster "go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	dc "go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"google.golang.org/grpc"
)

const (
	clusterName = "active"
	// Temporal's own default. It cannot change once a data directory exists.
	historyShards    = 4
	namespaceRefresh = 250 * time.Millisecond
)

var dynamicConfig = dc.StaticClient{
	// The Postgres columns that hold IDs are this wide.
	dc.MaxIDLengthLimit.Key():              255,
	dc.NamespaceCacheRefreshInterval.Key(): namespaceRefresh,
	// Partitions spread a queue over matching hosts, and there is one host.
	dc.MatchingNumTaskqueueReadPartitions.Key():  1,
	dc.MatchingNumTaskqueueWritePartitions.Key(): 1,
	// The defaults, 10 and 1 a second, throttle tests that share a stack.
	dc.FrontendMaxNamespaceVisibilityRPSPerInstance.Key():                       200,
	dc.FrontendMaxNamespaceNamespaceReplicationInducingAPIsRPSPerInstance.Key(): 20,
	// Reprise needs none of these. Batch operations and worker deployments stay on.
	dc.TaskQueueScannerEnabled.Key():       false,
	dc.HistoryScannerEnabled.Key():         false,
	dc.EnableParentClosePolicyWorker.Key(): false,
	dc.WorkerEnableScheduler.Key():         false,
}

// serveTemporal runs Temporal's four services until a signal arrives.
func serveTemporal(cfg embeddedConfig) error {
	logger := log.NewZapLogger(log.BuildZapLogger(log.Config{Level: "warn"}))
	stores := map[string]config.DataStore{}
	for _, store := range []temporalStore{executionStore, visibilityStore} {
		if err := store.migrate(context.Background(), cfg.Database, logger); err != nil {
			return fmt.Errorf("prepare the database %s: %w", store.database, err)
		}
		stores[store.database] = config.DataStore{SQL: store.connection(cfg.Database)}
	}

	// Fixed hosts need no gossip ports, and no wait for a killed member to expire.
	services := map[string]config.Service{}
	hosts := map[primitives.ServiceName]static.Hosts{}
	for name, port := range map[primitives.ServiceName]int{
		primitives.FrontendService: cfg.FrontendPort,
		primitives.HistoryService:  cfg.HistoryPort,
		primitives.MatchingService: cfg.MatchingPort,
		primitives.WorkerService:   cfg.WorkerPort,
	} {
		services[string(name)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopback}}
		hosts[name] = static.SingleLocalHost(address(port))
	}

	if cfg.OnDemand {
		dynamicConfig[controller.WorkerControllerEnabled.Key()] = true
		dynamicConfig[controller.WorkerControllerEnabledComputeProviders.Key()] = []string{subprocessProvider}
		// Otherwise a task can go to a worker that has just exited, and comes back only after a timeout.
		dynamicConfig[dc.EnableCancelWorkerPollsOnShutdown.Key()] = true
	}

	frontend := address(cfg.FrontendPort)
	server, err := temporal.NewServer(
		temporal.WithConfig(&config.Config{
			Global:   config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
			Services: services,
			Persistence: config.Persistence{
				DefaultStore:     executionStore.database,
				VisibilityStore:  visibilityStore.database,
				NumHistoryShards: historyShards,
				DataStores:       stores,
			},
			ClusterMetadata: &temporalcluster.Config{
				FailoverVersionIncrement: 10,
				MasterClusterName:        clusterName,
				CurrentClusterName:       clusterName,
				ClusterInformation: map[string]temporalcluster.ClusterInformation{
					clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
				},
			},
			DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
			PublicClient:        config.PublicClient{HostPort: frontend},
		}),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(logger),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithDynamicConfigClient(dynamicConfig),
		temporal.WithChainedFrontendGrpcInterceptors(awaitNamespaceRefresh),
		temporal.InterruptOn(temporal.InterruptCh()),
	)
	if err != nil {
		return err
	}
	return server.Start()
}

// awaitNamespaceRefresh holds back the answer to a new namespace or search
// attribute until each service has had time to reload its namespaces, so that
// the caller can use it straight away.
func awaitNamespaceRefresh(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	response, err := next(ctx, request)
	switch request.(type) {
	case *operatorservice.AddSearchAttributesRequest, *workflowservice.RegisterNamespaceRequest:
		if err == nil {
			sleep(ctx, 3*namespaceRefresh)
		}
	}
	return response, err
}

// serveUI runs the Temporal UI. It holds no state, so a signal simply ends it.
func serveUI(cfg embeddedConfig) error {
	return uiserver.NewServer(uioptions.WithConfigProvider(&uiconfig.Config{
		TemporalGRPCAddress: address(cfg.FrontendPort),
		Host:                loopback,
		Port:                cfg.UIPort,
		EnableUI:            true,
		DefaultNamespace:    namespace,
		DisableNewsFetch:    true,
		HideLogs:            true,
		// The page is plain HTTP, and its buttons need the CSRF cookie.
		CORS: uiconfig.CORS{CookieInsecure: true},
	})).Start()
}
