package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var (
	//go:embed rocketmq/broker.conf
	brokerConf string
	//go:embed rocketmq/logback.xml
	logbackConf string
)

var (
	commonJVMFlags = []string{
		"-Djava.net.preferIPv4Stack=true",
		"-Drmq.logback.configurationFile=conf/logback_broker.xml",
		"-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError",
		// The launcher needs java.net; the broker needs the rest to unmap its files.
		"--add-opens=java.base/java.net=ALL-UNNAMED",
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"--add-opens=java.base/java.lang=ALL-UNNAMED",
	}
	// A name server does too little for the optimising compiler to pay off.
	namesrvJVMFlags = []string{"-Xms32m", "-Xmx256m", "-XX:TieredStopAtLevel=1"}
	brokerJVMFlags  = []string{"-Xms256m", "-Xmx1g"}
)

// rocketMQHome is the directory with one release line's settings and messages.
type rocketMQHome struct {
	dir  string
	jars jarDir
	// conf holds the text of the files in conf/, by name.
	conf     map[string]string
	tlsFlags []string
}

func (s *stack) planRocketMQ(ctx context.Context) (chain, error) {
	if err := requireProgram("java"); err != nil {
		return nil, err
	}
	jars, err := fetchJars(ctx, s.opts.rocketMQ)
	if err != nil {
		return nil, err
	}
	s.remoting.as = s.opts.admin
	if s.opts.tls {
		if err := s.planTLS(); err != nil {
			return nil, err
		}
	}
	dir := filepath.Join(s.opts.dataDir, "rocketmq-"+string(s.opts.rocketMQ))
	home := s.newRocketMQHome(dir, jars)
	nameServers, err := s.planNameServers(home)
	if err != nil {
		return nil, err
	}
	s.export("ROCKETMQ_NAMESRV", addressList(nameServers))

	var brokers chain
	for i, plan := range s.brokerPlans() {
		own := home
		if i > 0 {
			own = s.newRocketMQHome(dir+"-"+plan.name, jars)
		}
		broker, err := s.planBroker(own, plan, nameServers)
		if err != nil {
			return nil, err
		}
		s.export(plan.variable, broker.address)
		brokers = append(brokers, broker)
	}
	for _, nameServer := range nameServers {
		nameServer.clients = brokers
	}
	servers := slices.Concat(nameServers, brokers)
	if !s.opts.proxy {
		return servers, nil
	}
	proxy, err := s.planProxy(s.newRocketMQHome(dir+"-proxy", jars), nameServers)
	return append(servers, proxy), err
}

// brokerPlan is what tells one broker from another.
type brokerPlan struct {
	// name is the server's in the stack, and variable has its address in stack.env.
	name, variable string
	usualPort      int
	settings       string
}

func (s *stack) brokerPlans() []brokerPlan {
	plans := []brokerPlan{{"broker", "ROCKETMQ_BROKER", 10911, "brokerName=broker-a\n"}}
	if s.opts.secondMaster {
		plans = append(plans, brokerPlan{"broker2", "ROCKETMQ_SECOND_BROKER", 10921, "brokerName=broker-b\n"})
	}
	if s.opts.slave {
		plans = append(plans, brokerPlan{"slave", "ROCKETMQ_SLAVE", 10931, "brokerName=broker-a\nbrokerId=1\nbrokerRole=SLAVE\n"})
	}
	return plans
}

func (s *stack) newRocketMQHome(dir string, jars jarDir) rocketMQHome {
	// RocketMQ 4.9 and its mqadmin look for these names.
	conf := map[string]string{"logback_broker.xml": logbackConf, "logback_namesrv.xml": logbackConf,
		"logback_tools.xml": logbackConf}
	return rocketMQHome{dir: dir, jars: jars, conf: conf, tlsFlags: s.tlsFlags}
}

func (s *stack) planNameServers(home rocketMQHome) (chain, error) {
	names := []string{"namesrv"}
	if s.opts.secondNamesrv {
		names = append(names, "namesrv2")
	}
	var nameServers chain
	for i, name := range names {
		port, err := s.ports.pick(name, 9876+i)
		if err != nil {
			return nil, err
		}
		home.conf[name+".conf"] = fmt.Sprintf("bindAddress=%s\nlistenPort=%d\n", loopback, port)
		nameServers = append(nameServers, &server{
			name:       name,
			address:    address(port),
			logPath:    s.logPath(name),
			stopSignal: syscall.SIGTERM,
			command:    home.command(namesrvJVMFlags, "org.apache.rocketmq.namesrv.NamesrvStartup", name, "-c"),
			probe: func(ctx context.Context) error {
				_, err := s.remoting.ask(ctx, address(port), request{code: clusterInfoRequest})
				return err
			},
		})
	}
	return nameServers, nil
}

func addressList(servers chain) string {
	var addresses []string
	for _, srv := range servers {
		addresses = append(addresses, srv.address)
	}
	return strings.Join(addresses, ";")
}

// planBroker writes the files of a home, which holds one broker's store.
func (s *stack) planBroker(home rocketMQHome, plan brokerPlan, nameServers chain) (*server, error) {
	// A broker also listens two ports down, for sends, and one up, for replicas.
	port, err := s.ports.pick(plan.name, plan.usualPort, -2, +1)
	if err != nil {
		return nil, err
	}
	home.conf["broker.conf"] = brokerConf + plan.settings +
		fmt.Sprintf("listenPort=%d\nnamesrvAddr=%s\n", port, addressList(nameServers))
	if s.opts.delayLevels != "" {
		home.conf["broker.conf"] += "messageDelayLevel=" + s.opts.delayLevels + "\n"
	}
	if s.opts.admin.isSet() {
		addACL(home.conf, s.opts)
	}
	// RocketMQ 5 stores its users and their rights for good, which would outlive a change of flags.
	for _, stored := range []string{"users", "acls"} {
		if err := os.RemoveAll(filepath.Join(home.dir, "store", "config", stored)); err != nil {
			return nil, err
		}
	}
	broker := &server{
		name:       plan.name,
		address:    address(port),
		logPath:    s.logPath(plan.name),
		stopSignal: syscall.SIGTERM,
		command:    home.command(brokerJVMFlags, "org.apache.rocketmq.broker.BrokerStartup", "broker", "-c"),
		probe:      func(ctx context.Context) error { return s.probeBroker(ctx, address(port), nameServers) },
	}
	return broker, writeFiles(filepath.Join(home.dir, "conf"), home.conf)
}

// command runs a server with its file of settings. args come before that file's name.
func (h rocketMQHome) command(jvmFlags []string, mainClass, name string, args ...string) func() (*exec.Cmd, error) {
	confFile := filepath.Join("conf", name+".conf")
	return func() (*exec.Cmd, error) {
		// RocketMQ keeps its store under user.home.
		cmd := exec.Command("java", slices.Concat(commonJVMFlags, jvmFlags, h.tlsFlags, []string{
			"-Duser.home=" + h.dir, "-Drocketmq.home.dir=" + h.dir,
			"-cp", h.jars.launcherClasspath(), "Loopback", mainClass,
		}, args, []string{confFile})...)
		cmd.Dir = h.dir
		// Java decodes paths by the locale, and they need not be ASCII.
		cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "RMQ_PROXY_HOME="+h.dir)
		// The broker rewrites its file in an encoding that it then misreads, which
		// would move a store whose path is not ASCII.
		return cmd, replaceFile(filepath.Join(h.dir, confFile), []byte(h.conf[name+".conf"]))
	}
}

// probeBroker checks that the broker answers and that every name server that
// is up directs clients to it.
func (s *stack) probeBroker(ctx context.Context, broker string, nameServers chain) error {
	if _, err := s.remoting.ask(ctx, broker, request{code: brokerConfigRequest}); err != nil {
		return err
	}
	for _, nameServer := range nameServers {
		if !nameServer.serving() {
			continue
		}
		reply, err := s.remoting.ask(ctx, nameServer.address, request{code: clusterInfoRequest})
		if err != nil {
			return err
		}
		if !strings.Contains(reply, `"`+broker+`"`) {
			// Setting the permission it already has makes the broker register now, not at its next round.
			_, err := s.remoting.ask(ctx, broker, request{code: updateConfigRequest, body: "brokerPermission=6"})
			return errors.Join(fmt.Errorf("the broker has not registered with %s", nameServer.name), err)
		}
	}
	if s.opts.account.isSet() {
		return addAccount(ctx, s.remoting, broker, s.opts)
	}
	return nil
}
