#!/usr/bin/env bash
# Runs the tests of each module in $MODULES against one shared stack, whose PgBouncer the core's tests go through,
# and the store's again on other releases of Postgres, directly.
# Fails if any fails or is skipped. Arguments go to go test. Start it with `make test`.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${MODULES:?run this with make test}" "${REPRISE_STACK_BIN:?run this with make test}"

readonly other_postgres=$PWD/.local/tools/other-postgres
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
	for version in "${other_versions[@]}"; do
		# The mark tells these results from the same packages' on the system's Postgres.
		REPRISE_TEST_STACK=$work/$version go_test ./internal/store/... "$@" |
			sed -E "/^(ok|FAIL)[[:space:]]/s/$/ on Postgres $version/"
	done
}

left_out=
other_versions=()
if [[ -d $other_postgres ]]; then
	mapfile -t other_versions < <(ls "$other_postgres")
else
	left_out="the store's tests on other releases of Postgres. \`make setup\` installs them with micromamba, if that is on PATH."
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
echo "Starting Postgres, PgBouncer, Temporal and RocketMQ."
start_stack shared --pooler --delay-levels "$(printf '1s %.0s' {1..18})"
for version in "${other_versions[@]}"; do
	echo "Starting Postgres $version."
	PATH=$other_postgres/$version/bin:$PATH start_stack "$version" --database-only
done

echo "Running the tests."
status=0
run_tests "$@" | awk -f scripts/test-report.awk || status=$?
[[ -z $left_out ]] || echo "Left out: $left_out"
exit "$status"
