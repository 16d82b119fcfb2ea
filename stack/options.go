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
	noUI          bool
	secondNamesrv bool
	secondMaster  bool
	attached      bool
	rocketMQ      rocketMQLine
	accessKey     string
	secretKey     string
	delayLevels   string
}

var (
	// RocketMQ 4.9 refuses keys of six characters or fewer.
	aclPattern        = regexp.MustCompile(`^([\w.+/=-]{7,}):([\w.+/=-]{7,})$`)
	delayLevelPattern = regexp.MustCompile(`^[0-9]{1,9}[smhd]$`)

	errNoDataDir = errors.New("--data-dir is required, for example --data-dir .local/stack")
)

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("reprise-stack", flag.ContinueOnError)
	flags.StringVar(&o.dataDir, "data-dir", "", "`directory` for data, logs and stack.env (required)")
	flags.BoolVar(&o.noBroker, "no-broker", false, "leave out RocketMQ; Java and Maven are then not needed")
	flags.BoolVar(&o.brokerOnly, "broker-only", false, "run RocketMQ alone")
	flags.BoolVar(&o.noUI, "no-ui", false, "leave out the Temporal UI")
	flags.BoolVar(&o.secondNamesrv, "second-namesrv", false, "run two name servers")
	flags.BoolVar(&o.secondMaster, "second-master", false, "run two master brokers, broker-a and broker-b")
	flags.BoolVar(&o.attached, "attached", false, "for a parent program: stop when standard input closes, not on Ctrl-C")
	acl := flags.String("acl", "", "make the broker require this `ACCESS_KEY:SECRET_KEY`")
	levels := flags.String("delay-levels", "", "the broker's messageDelayLevel, a `list` such as \"1s 5s 1m\" (default RocketMQ's own)")
	line := rocketMQFlag(flags)
	if err := parseFlags(flags, args); err != nil {
		return o, err
	}
	o.rocketMQ = *line

	if o.dataDir == "" {
		return o, errNoDataDir
	}
	if o.noBroker && o.brokerOnly {
		return o, errors.New("--no-broker with --broker-only leaves nothing to run; drop one")
	}
	if *acl != "" {
		keys := aclPattern.FindStringSubmatch(*acl)
		if keys == nil {
			return o, errors.New("--acl takes ACCESS_KEY:SECRET_KEY, each 7 or more letters, digits or any of _.+/=-")
		}
		o.accessKey, o.secretKey = keys[1], keys[2]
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

func rocketMQFlag(flags *flag.FlagSet) *rocketMQLine {
	line := rocketMQ5
	flags.Func("rocketmq", "RocketMQ `version`: 5 or 4.9 (default 5)", func(value string) error {
		line = rocketMQLine(value)
		if releases[line] == "" {
			return errors.New("choose 5 or 4.9")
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
