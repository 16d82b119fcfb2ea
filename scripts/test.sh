#!/usr/bin/env bash
# Runs the tests of each module in $MODULES against one shared stack, and the store's again on the newest
# Postgres. Fails if any fails or is skipped. Arguments go to go test. Start it with `make test`.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${MODULES:?run this with make test}" "${REPRISE_STACK_BIN:?run this with make test}"

readonly newest_postgres=$PWD/.local/tools/newest-postgres/bin
# The concurrent core, as a pattern of import paths.
readonly core='/reprise/(internal/(store|engine|delivery|intake|dispatch|redrive|batch)|activities|workflows|worker)(/|$)'

work=$(mktemp -d)
stack_pids=()
finish() {
	for pid in "${stack_pids[@]}"; do
		kill "$pid" 2>/dev/null || true
		wait "$pid" || true
	done
	rm -rf "$work"
}
trap finish EXIT
trap 'exit 130' INT TERM

# start_stack NAME FLAG... returns once the stack in $work/NAME is ready, and shows its log if it ends before that.
start_stack() {
	local dir=$work/$1
	shift
	"$REPRISE_STACK_BIN" --data-dir "$dir" "$@" >"$dir.log" 2>&1 &
	stack_pids+=($!)
	until [[ -e $dir/stack.env ]]; do
		if ! kill -0 "${stack_pids[-1]}" 2>/dev/null; then
			cat "$dir.log" >&2
			exit 1
		fi
		sleep 0.2
	done
}

# Prints the packages that run under the race detector: the core, and those that use no server.
# bridge is not among them, because rocketmq-client-go's orderly push consumer has a race of its own.
racing_packages() {
	go list -test -f '{{.ImportPath}} {{join .Deps " "}}' ./... | awk -v core="$core" '
		sub(/\.test$/, "", $1) && ($1 ~ core || !/rocketmq-client-go|internal\/localstack|go\.temporal\.io\/server/) { print $1 }'
}

go_test() {
	go test -v -count=1 -p 2 -parallel 4 -timeout 30m "$@" 2>&1 || echo "FAIL go test in $PWD"
}

test_module() {
	local racing others
	racing=$(racing_packages)
	others=$(go list ./... | grep -vxF "$racing" || true)
	# shellcheck disable=SC2086 # the lists split into one argument per package
	{
		[[ -z $racing ]] || go_test -race $racing "$@"
		[[ -z $others ]] || go_test $others "$@"
	}
}

run_tests() {
	for module in $MODULES; do
		(cd "$module" && REPRISE_TEST_STACK=$work/shared test_module "$@")
	done
	[[ -z $left_out ]] || return 0
	# The mark tells these results from the same packages' on the system's Postgres.
	REPRISE_TEST_STACK=$work/newest go_test ./internal/store/... "$@" | sed -E "/^(ok|FAIL)[[:space:]]/s/$/ on $newest/"
}

left_out=
if [[ -x $newest_postgres/initdb ]]; then
	newest="Postgres $("$newest_postgres/initdb" --version | awk '{ print $3 }')"
else
	left_out="the store's tests on the newest Postgres, which is not installed. \`make setup\` installs it with micromamba, if that is on PATH."
	if [[ ${CI:-} == true ]]; then
		echo "With CI=true nothing may be left out, and this would be: $left_out" >&2
		exit 1
	fi
fi

# Fetched first, so that no test's deadline has to cover a download.
for release in 5 4.9; do
	scripts/step.sh "Fetching RocketMQ $release" "$REPRISE_STACK_BIN" classpath --rocketmq "$release"
done
for module in $MODULES; do
	scripts/step.sh "Fetching the Go modules of $module/go.mod" go -C "$module" mod download
done
echo "Starting Postgres, Temporal and RocketMQ."
start_stack shared --delay-levels "$(printf '1s %.0s' {1..18})"
if [[ -z $left_out ]]; then
	echo "Starting $newest."
	PATH=$newest_postgres:$PATH start_stack newest --no-broker --no-ui
fi

echo "Running the tests."
status=0
run_tests "$@" | awk -f scripts/test-report.awk || status=$?
[[ -z $left_out ]] || echo "Left out: $left_out"
exit "$status"
