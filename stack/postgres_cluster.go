package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// The files in a cluster's directory.
const (
	passwordFile = "password"
	primaryData  = "data"
	standbyData  = "standby"
)

// cluster is a directory with Postgres's data and password.
type cluster struct {
	binDir string
	dir    *os.File
	// owner is nil unless the stack runs as root.
	owner *syscall.Credential
}

func openCluster(ctx context.Context, path string) (*cluster, error) {
	binDir, err := findPostgres()
	if err != nil {
		return nil, err
	}
	owner, err := clusterOwner()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	c := &cluster{binDir: binDir, dir: dir, owner: owner}
	if _, err = os.Stat(c.path(primaryData)); errors.Is(err, fs.ErrNotExist) {
		return c, c.initialize(ctx)
	}
	for _, name := range []string{primaryData, standbyData} {
		if data, err := os.Stat(c.path(name)); err == nil {
			wakeOrphans(data)
		}
	}
	return c, err
}

// wakeOrphans continues the backends that were frozen when their stack was
// killed. They then exit, and free the shared memory that would block a start.
func wakeOrphans(data fs.FileInfo) {
	for _, pid := range processIDs() {
		if cwd, err := os.Stat(fmt.Sprintf("/proc/%d/cwd", pid)); err == nil && os.SameFile(cwd, data) {
			_ = syscall.Kill(pid, syscall.SIGCONT) // fails only if it has gone
		}
	}
}

func (c *cluster) initialize(ctx context.Context) error {
	slog.Info("creating the Postgres cluster", "dir", c.dir.Name())
	if err := c.writeFile(passwordFile, rand.Text()); err != nil {
		return err
	}
	if c.owner != nil {
		if err := c.dir.Chown(int(c.owner.Uid), int(c.owner.Gid)); err != nil {
			return err
		}
	}
	return c.makeData(primaryData, c.command(ctx, "initdb", "--encoding", "UTF8", "--locale", "C.UTF-8",
		"--username", postgresUser, "--auth", "scram-sha-256", "--pwfile", inherited(passwordFile)))
}

// makeData has a program that takes --pgdata fill a data directory. It does so under
// another name, so that an interrupted run leaves nothing that looks complete.
func (c *cluster) makeData(name string, cmd *exec.Cmd) error {
	draft := "draft-" + rand.Text()
	cmd.Args = append(cmd.Args, "--pgdata", inherited(draft))
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := runProcess(cmd); err != nil {
		return errors.Join(fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, &output), os.RemoveAll(c.path(draft)))
	}
	return os.Rename(c.path(draft), c.path(name))
}

// writeFile writes a file that only the cluster's owner can read.
func (c *cluster) writeFile(name, content string) error {
	if err := replaceFile(c.path(name), []byte(content)); err != nil || c.owner == nil {
		return err
	}
	return os.Lchown(c.path(name), int(c.owner.Uid), int(c.owner.Gid))
}

// inherited is the path by which the cluster's programs reach one of its files. They go through a descriptor,
// because they refuse to run as root, and their own user may not be allowed into the directories above.
func inherited(name string) string { return "/proc/self/fd/3/" + name }

func (c *cluster) path(name string) string {
	return filepath.Join(c.dir.Name(), name)
}

// command takes the name of one of Postgres's programs, or another's full path.
func (c *cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(c.binDir, program)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TZ=UTC"}
	cmd.ExtraFiles = []*os.File{c.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.owner}
	return cmd
}

// findPostgres returns the directory of the server's programs. Debian keeps
// them off PATH, in one directory per major version.
func findPostgres() (string, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		installed, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb") // the pattern is well formed
		if len(installed) == 0 {
			return "", errors.New("found no Postgres server: run `make setup`, or put the directory with initdb on PATH")
		}
		initdb = installed[len(installed)-1]
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

func clusterOwner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, fmt.Errorf("as root, the stack runs Postgres as the user postgres; add that user or run as another: %w", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
