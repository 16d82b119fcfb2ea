package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// The packages of the two programs that a run starts.
const (
	reprisePackage = "./cmd/reprise"
	hostPackage    = "./test/chaos"
)

// guard is one of Reprise's protections. Replacing old, which file has exactly once, with new takes it out.
type guard struct {
	promise        string
	file, old, new string
}

var guards = map[string]guard{
	"commit-before-ack": {
		promise: nothingLost,
		file:    "internal/intake/source/consume.go",
		old:     "return sequence.Add(arrivals)",
		new:     "go sequence.Add(arrivals)(); return func() error { return nil }",
	},
	"dedupe": {
		promise: storedOnce,
		file:    "internal/intake/intake.go",
		old:     "r.Identify(&a.Message, a.Member)",
		new:     "r.Identify(&a.Message, time.Now().String())",
	},
	"done-mark": {
		promise: effectOnce,
		file:    "internal/delivery/target/handler_tx.go",
		old:     "d.MarkDone(",
		new:     "func(context.Context, pgx.Tx) error { return nil }(",
	},
	"limit": {
		promise: withinLimit,
		file:    "internal/route/verdict.go",
		old:     "at.Retry >= policy.MaxRetries()",
		new:     "at.Retry > policy.MaxRetries()",
	},
	"order": {
		promise: inOrder,
		file:    "internal/store/lines.go",
		old:     "return setOf(held), err",
		new:     "return setOf(held[:0]), err",
	},
	"proof": {
		promise: proven,
		file:    "internal/delivery/attempt.go",
		old:     "route.Result{Outcome: route.HandedBack}",
		new:     "route.Result{Outcome: route.Succeeded}",
	},
	"wait": {
		promise: neverEarly,
		file:    "internal/route/verdict.go",
		old:     "Wait: wait}",
		new:     "Wait: 0}",
	},
}

// buildWithout builds a program into dir without the named guards, and returns its path. It runs in the root of
// the checkout. The changes go into a build overlay, so the product has no such switch and the checkout stays as it is.
func buildWithout(ctx context.Context, dir, pkg string, names ...string) (string, error) {
	overlay, err := writeOverlay(dir, names)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-overlay", overlay, "-o", path, pkg)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s without %s: %w\n%s", pkg, strings.Join(names, ", "), err, output)
	}
	return path, nil
}

// writeOverlay returns the path of a file for the -overlay flag of go build.
func writeOverlay(dir string, names []string) (string, error) {
	sources, err := removeGuards(names)
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, source := range sources {
		overlay.Replace[file] = filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		if err := os.WriteFile(overlay.Replace[file], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, text, 0o600)
}

// removeGuards returns the new text of each file that holds one of the guards.
func removeGuards(names []string) (map[string]string, error) {
	sources := map[string]string{}
	for _, name := range names {
		g, known := guards[name]
		if !known {
			return nil, fmt.Errorf("there is no guard %q: -help lists them", name)
		}
		if sources[g.file] == "" {
			source, err := os.ReadFile(g.file)
			if err != nil {
				return nil, fmt.Errorf("remove the guard %s: %w", name, err)
			}
			sources[g.file] = string(source)
		}
		if strings.Count(sources[g.file], g.old) != 1 {
			return nil, fmt.Errorf("%s no longer has %q exactly once: update test/chaos/guards.go", g.file, g.old)
		}
		sources[g.file] = strings.Replace(sources[g.file], g.old, g.new, 1)
	}
	return sources, nil
}
