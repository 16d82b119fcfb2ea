package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// patch replaces text that a source file has exactly once.
type patch struct{ file, old, new string }

// guards says how to take out each of Reprise's protections. The changes go
// into a build overlay, so the product has no such switch and the checkout stays as it is.
var guards = map[string]patch{
	"commit-before-ack": {"internal/intake/source/consume.go", "return in.Deliver(ctx, r, arrivals)", "go in.Deliver(ctx, r, arrivals); return nil"},
	"dedupe":            {"internal/intake/intake.go", "r.Identify(&a.Message, a.Member)", "r.Identify(&a.Message, time.Now().String())"},
	"done-mark":         {"internal/delivery/target/handler.go", "d.MarkDone(", "func(context.Context, pgx.Tx) error { return nil }("},
	"limit":             {"internal/route/verdict.go", "at.Retry >= policy.MaxRetries()", "at.Retry > policy.MaxRetries()"},
	"wait":              {"internal/route/verdict.go", "Wait: wait}", "Wait: 0}"},
}

func (p patch) apply(root string) ([]byte, error) {
	source, err := os.ReadFile(filepath.Join(root, p.file))
	if err == nil && strings.Count(string(source), p.old) != 1 {
		err = fmt.Errorf("%s no longer has %q exactly once: update test/chaos/guards.go", p.file, p.old)
	}
	return []byte(strings.Replace(string(source), p.old, p.new, 1)), err
}

// buildWithout builds both programs into dir. It runs in the root of the checkout.
func buildWithout(ctx context.Context, dir, guard string) (programs, error) {
	p, known := guards[guard]
	if !known {
		return programs{}, fmt.Errorf("there is no guard %q: -help lists them", guard)
	}
	source, err := p.apply(".")
	if err != nil {
		return programs{}, err
	}
	patched, overlayPath := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{p.file: patched}})
	if err = errors.Join(err, os.WriteFile(patched, source, 0o600), os.WriteFile(overlayPath, overlay, 0o600)); err != nil {
		return programs{}, err
	}
	if output, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-overlay", overlayPath, "-o", dir, "./cmd/reprise", "./test/chaos").CombinedOutput(); err != nil {
		return programs{}, fmt.Errorf("build without %s: %w\n%s", guard, err, output)
	}
	return programs{filepath.Join(dir, "reprise"), filepath.Join(dir, "chaos")}, nil
}
