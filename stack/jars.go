package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
)

// rocketMQLine is a release line of RocketMQ, as --rocketmq names it.
type rocketMQLine string

const (
	rocketMQ5  rocketMQLine = "5"
	rocketMQ55 rocketMQLine = "5.5"
	rocketMQ49 rocketMQLine = "4.9"
)

var releases = map[rocketMQLine]string{rocketMQ5: "5.3.3", rocketMQ55: "5.5.0", rocketMQ49: "4.9.7"}

var (
	//go:embed rocketmq/pom.xml
	pom string
	//go:embed rocketmq/Loopback.java
	launcherSource string
)

// jarDir is a cache directory with one release's jars and the compiled launcher.
type jarDir string

func (d jarDir) classpath() string {
	return filepath.Join(string(d), "lib", "*")
}

func (d jarDir) launcherClasspath() string {
	return filepath.Join(string(d), "classes") + string(filepath.ListSeparator) + d.classpath()
}

// fetchJars fills the user's cache through Maven on first use, so that the
// mirrors and proxies in the user's Maven settings apply.
func fetchJars(ctx context.Context, line rocketMQLine) (jarDir, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a place for RocketMQ's jars: %w", err)
	}
	release := releases[line]
	recipe := sha256.Sum256([]byte(pom + launcherSource))
	dir := filepath.Join(cache, "reprise", fmt.Sprintf("rocketmq-%s-%x", release, recipe[:4]))
	if _, err := os.Stat(dir); err == nil {
		return jarDir(dir), nil
	}

	slog.Info("fetching RocketMQ with Maven, once", "version", release, "into", dir)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	if err := buildJarDir(ctx, draft, release); err != nil {
		return "", err
	}
	// Another stack may have finished the same work first.
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return jarDir(dir), nil
}

func buildJarDir(ctx context.Context, dir, release string) error {
	if err := writeFiles(dir, map[string]string{"pom.xml": pom, "Loopback.java": launcherSource}); err != nil {
		return err
	}
	maven := []string{"mvn", "--batch-mode", "--no-transfer-progress", "-Drocketmq.version=" + release,
		"dependency:copy-dependencies"}
	if release != releases[rocketMQ49] {
		maven = append(maven, "-Pproxy")
	}
	for _, args := range [][]string{{"javac", "-d", "classes", "Loopback.java"}, maven} {
		if err := requireProgram(args[0]); err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = dir
		var output bytes.Buffer
		cmd.Stdout, cmd.Stderr = &output, &output
		if err := runProcess(cmd); err != nil {
			return fmt.Errorf("prepare RocketMQ %s: %s failed: %w\n%s", release, args[0], err, &output)
		}
	}
	return nil
}

func requireProgram(name string) error {
	if _, err := exec.LookPath(name); err != nil {
		return fmt.Errorf("RocketMQ needs a JDK (17 or later) and Maven, and %s is not on PATH: run `make setup`, or pass --no-broker", name)
	}
	return nil
}

func writeFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, text := range files {
		if err := replaceFile(filepath.Join(dir, name), []byte(text)); err != nil {
			return err
		}
	}
	return nil
}
