package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

type options struct {
	dataDir       string
	noBroker      bool
	brokerOnly    bool
	databaseOnly  bool
	pooler        bool
	standby       bool
	databaseTLS   bool
	onDemand      bool
	noUI          bool
	secondNamesrv bool
	secondMaster  bool
	slave         bool
	proxy         bool
	tls           bool
	attached      bool
	rocketMQ      rocketMQLine
	// admin has every right, and account only the grants.
	admin, account credentials
	grants         []grant
	delayLevels    string
}

var (
	delayLevelPattern = regexp.MustCompile(`^[0-9]{1,9}[smhd]$`)

	errNoDataDir = errors.New("--data-dir is required, for example --data-dir .local/stack")
)

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("reprise-stack", flag.ContinueOnError)
	flags.StringVar(&o.dataDir, "data-dir", "", "`directory` for data, logs and stack.env (required)")
	flags.BoolVar(&o.noBroker, "no-broker", false, "leave out RocketMQ; Java and Maven are then not needed")
	flags.BoolVar(&o.brokerOnly, "broker-only", false, "run RocketMQ alone")
	flags.BoolVar(&o.databaseOnly, "database-only", false, "run Postgres alone")
	flags.BoolVar(&o.pooler, "pooler", false, "run PgBouncer, in transaction mode")
	flags.BoolVar(&o.standby, "standby", false, "run a synchronous standby of Postgres")
	flags.BoolVar(&o.databaseTLS, "database-tls", false, "give Postgres a certificate, and have DATABASE_URL verify it")
	flags.BoolVar(&o.onDemand, "on-demand", false, "let Temporal start workers; whoever reaches its port can then run commands as you")
	flags.BoolVar(&o.noUI, "no-ui", false, "leave out the Temporal UI")
	flags.BoolVar(&o.secondNamesrv, "second-namesrv", false, "run two name servers")
	flags.BoolVar(&o.secondMaster, "second-master", false, "run two master brokers, broker-a and broker-b")
	flags.BoolVar(&o.attached, "attached", false, "for a parent program: stop when standard input closes, not on Ctrl-C")
	flags.BoolVar(&o.slave, "slave", false, "run a slave of broker-a")
	flags.BoolVar(&o.proxy, "proxy", false, "run RocketMQ's proxy in cluster mode, with a gRPC and a remoting port")
	flags.BoolVar(&o.tls, "tls", false, "make RocketMQ require TLS and a client certificate")
	flags.Var(&o.admin, "acl", "make the broker require credentials, and admit this administrator's `ACCESS_KEY:SECRET_KEY`")
	flags.Var(&o.account, "account", "with --acl, also admit this ordinary account's `ACCESS_KEY:SECRET_KEY`")
	flags.Func("grant", "give the ordinary account a `right`, such as Group:order-svc=Sub,Get; repeatable", o.addGrant)
	levels := flags.String("delay-levels", "", "the broker's messageDelayLevel, a `list` such as \"1s 5s 1m\" (default RocketMQ's own)")
	line := rocketMQFlag(flags)
	if err := parseFlags(flags, args); err != nil {
		return o, err
	}
	o.rocketMQ = *line

	if o.dataDir == "" {
		return o, errNoDataDir
	}
	if err := o.checkCombination(); err != nil {
		return o, err
	}
	steps := strings.Fields(*levels)
	for _, step := range steps {
		if !delayLevelPattern.MatchString(step) {
			return o, fmt.Errorf("--delay-levels: %q is not a whole number followed by s, m, h or d; write a list such as \"1s 5s 1m\"", step)
		}
	}
	o.delayLevels = strings.Join(steps, " ")

	var err error
	o.dataDir, err = filepath.Abs(o.dataDir)
	return o, err
}

func (o options) checkCombination() error {
	switch {
	case o.noBroker && o.brokerOnly:
		return errors.New("--no-broker with --broker-only leaves nothing to run; drop one")
	case o.databaseOnly && o.brokerOnly:
		return errors.New("give --database-only or --broker-only, not both")
	case o.pooler && o.databaseTLS:
		return errors.New("--pooler is not set up for --database-tls")
	case o.proxy && (o.tls || o.admin.isSet() || o.rocketMQ == rocketMQ49):
		return errors.New("--proxy needs RocketMQ 5, and is not set up for --tls or --acl")
	case o.account.isSet() && (!o.admin.isSet() || o.rocketMQ == rocketMQ49):
		return errors.New("--account needs --acl and RocketMQ 5")
	case o.account.isSet() != (len(o.grants) > 0):
		return errors.New("give --account together with one --grant or more")
	}
	return nil
}

func rocketMQFlag(flags *flag.FlagSet) *rocketMQLine {
	line := rocketMQ5
	flags.Func("rocketmq", "RocketMQ `version`: 5, 5.5 or 4.9 (default 5)", func(value string) error {
		line = rocketMQLine(value)
		if releases[line] == "" {
			return errors.New("choose 5, 5.5 or 4.9")
		}
		return nil
	})
	return &line
}

// parseFlags prints the help when asked, and leaves errors for the caller to print.
func parseFlags(flags *flag.FlagSet, args []string) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return err
	case err != nil:
		return fmt.Errorf("%w; see reprise-stack --help", err)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see reprise-stack --help", flags.Arg(0))
	}
	return nil
}
