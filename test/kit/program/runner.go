package program

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Runner starts the program with one environment.
type Runner struct {
	// Dir is the working directory, so a reprise.yaml there is the configuration. Logs go there too.
	Dir string
	// Env holds KEY=VALUE pairs; the last of a key wins. Reprise's own settings are not inherited.
	Env []string
}

// With returns a Runner with more variables.
func (r Runner) With(env ...string) Runner {
	r.Env = slices.Concat(r.Env, env)
	return r
}

// Command prepares the program for a caller who needs its streams. ctx's end kills it.
func (r Runner) Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = r.Dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isSetting), r.Env...)
	dieWithParent(cmd)
	return cmd, nil
}

func isSetting(variable string) bool {
	return !strings.HasPrefix(variable, "REPRISE_STACK_BIN=") &&
		slices.ContainsFunc([]string{"REPRISE_", "ROCKETMQ_", "TEMPORAL_", "DATABASE_URL="}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
}

// Result is what a command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end, with no terminal. A non-zero exit is not an error.
func (r Runner) Run(ctx context.Context, args ...string) (Result, error) {
	cmd, err := r.Command(ctx, args...)
	if err != nil {
		return Result{}, err
	}
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err = cmd.Run(); errors.As(err, &exit) {
		err = ctx.Err()
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}, err
}
