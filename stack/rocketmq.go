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
	conf map[string]string
}

func (s *stack) planRocketMQ(ctx context.Context) (chain, error) {
	if err := requireProgram("java"); err != nil {
		return nil, err
	}
	jars, err := fetchJars(ctx, s.opts.rocketMQ)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(s.opts.dataDir, "rocketmq-"+string(s.opts.rocketMQ))
	home := newRocketMQHome(dir, jars)
	nameServers, err := s.planNameServers(home)
	if err != nil {
		return nil, err
	}
	s.export("ROCKETMQ_NAMESRV", addressList(nameServers))

	broker, err := s.planBroker(home, "broker", "broker-a", 10911, nameServers)
	if err != nil {
		return nil, err
	}
	s.export("ROCKETMQ_BROKER", broker.address)
	brokers := chain{broker}
	if s.opts.secondMaster {
		second, err := s.planBroker(newRocketMQHome(dir+"-broker2", jars), "broker2", "broker-b", 10921, nameServers)
		if err != nil {
			return nil, err
		}
		s.export("ROCKETMQ_SECOND_BROKER", second.address)
		brokers = append(brokers, second)
	}
	for _, nameServer := range nameServers {
		nameServer.clients = brokers
	}
	return slices.Concat(nameServers, brokers), nil
}

func newRocketMQHome(dir string, jars jarDir) rocketMQHome {
	// RocketMQ 4.9 and its mqadmin look for these names.
	conf := map[string]string{"logback_broker.xml": logbackConf, "logback_namesrv.xml": logbackConf,
		"logback_tools.xml": logbackConf}
	return rocketMQHome{dir: dir, jars: jars, conf: conf}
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
			command:    home.command(namesrvJVMFlags, "org.apache.rocketmq.namesrv.NamesrvStartup", name),
			probe: func(ctx context.Context) error {
				_, err := askRemoting(ctx, address(port), clusterInfoRequest, "")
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

// planBroker writes the files of a home, which holds one master's store. name is the server's in the stack, and
// brokerName its name in the cluster.
func (s *stack) planBroker(home rocketMQHome, name, brokerName string, usualPort int, nameServers chain) (*server, error) {
	// A broker also listens two ports down, for sends, and one up, for replicas.
	port, err := s.ports.pick(name, usualPort, -2, +1)
	if err != nil {
		return nil, err
	}
	home.conf["broker.conf"] = brokerConf +
		fmt.Sprintf("brokerName=%s\nlistenPort=%d\nnamesrvAddr=%s\n", brokerName, port, addressList(nameServers))
	if s.opts.delayLevels != "" {
		home.conf["broker.conf"] += "messageDelayLevel=" + s.opts.delayLevels + "\n"
	}
	if s.opts.accessKey != "" {
		addACL(home.conf, s.opts)
	}
	// RocketMQ 5 stores its first user for good, which would outlive a change of --acl.
	if err := os.RemoveAll(filepath.Join(home.dir, "store", "config", "users")); err != nil {
		return nil, err
	}
	broker := &server{
		name:       name,
		address:    address(port),
		logPath:    s.logPath(name),
		stopSignal: syscall.SIGTERM,
		command:    home.command(brokerJVMFlags, "org.apache.rocketmq.broker.BrokerStartup", "broker"),
		probe:      func(ctx context.Context) error { return probeBroker(ctx, address(port), nameServers) },
	}
	return broker, writeFiles(filepath.Join(home.dir, "conf"), home.conf)
}

// addACL makes the broker admit one account, with every right, and nobody else.
func addACL(conf map[string]string, opts options) {
	// mqadmin signs its requests with this file.
	conf["tools.yml"] = fmt.Sprintf("accessKey: %q\nsecretKey: %q\n", opts.accessKey, opts.secretKey)
	if opts.rocketMQ == rocketMQ49 {
		conf["broker.conf"] += "aclEnable=true\n"
		conf["plain_acl.yml"] = fmt.Sprintf("accounts:\n  - {accessKey: %q, secretKey: %q, admin: true}\n", opts.accessKey, opts.secretKey)
		return
	}
	conf["broker.conf"] += fmt.Sprintf(`authenticationEnabled=true
authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider
authorizationEnabled=true
authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider
initAuthenticationUser={"username":%[1]q,"password":%[2]q}
innerClientAuthenticationCredentials={"accessKey":%[1]q,"secretKey":%[2]q}
`, opts.accessKey, opts.secretKey)
}

func (h rocketMQHome) command(jvmFlags []string, mainClass, name string) func() (*exec.Cmd, error) {
	confFile := filepath.Join("conf", name+".conf")
	return func() (*exec.Cmd, error) {
		// RocketMQ keeps its store under user.home.
		cmd := exec.Command("java", slices.Concat(commonJVMFlags, jvmFlags, []string{
			"-Duser.home=" + h.dir, "-Drocketmq.home.dir=" + h.dir,
			"-cp", h.jars.launcherClasspath(), "Loopback", mainClass, "-c", confFile,
		})...)
		cmd.Dir = h.dir
		// Java decodes paths by the locale, and they need not be ASCII.
		cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
		// The broker rewrites its file in an encoding that it then misreads, which
		// would move a store whose path is not ASCII.
		return cmd, replaceFile(filepath.Join(h.dir, confFile), []byte(h.conf[name+".conf"]))
	}
}

// probeBroker checks that the broker answers and that every name server that
// is up directs clients to it.
func probeBroker(ctx context.Context, broker string, nameServers chain) error {
	// Any answer will do: with ACL on, it is a refusal.
	if _, err := askRemoting(ctx, broker, brokerConfigRequest, ""); err != nil {
		return err
	}
	for _, nameServer := range nameServers {
		if !nameServer.serving() {
			continue
		}
		reply, err := askRemoting(ctx, nameServer.address, clusterInfoRequest, "")
		if err != nil {
			return err
		}
		if !strings.Contains(reply, `"`+broker+`"`) {
			// Setting the permission it already has makes the broker register now, not
			// at its next round. With ACL on it refuses, and the round comes anyway.
			_, err := askRemoting(ctx, broker, updateConfigRequest, "brokerPermission=6")
			return errors.Join(fmt.Errorf("the broker has not registered with %s", nameServer.name), err)
		}
	}
	return nil
}
