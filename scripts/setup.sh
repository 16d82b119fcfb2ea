#!/usr/bin/env bash
# Installs what is missing from each named group: servers, tests, linters, bench.
# System packages come from apt. Other tools go to .local/tools in the checkout.
set -euo pipefail

readonly golangci_lint_version=2.12.2
readonly workflowcheck_version=v0.6.0
# The store is also tested on these: the one that docker-compose.yml runs, and the newest.
readonly other_postgres_versions=(17.10 18.6)
readonly lambda_emulator_version=v0.0.0-20261030222936-bef5c4ba774d
readonly node_version=22
readonly redis_version=8.8
readonly temporal_conda_version=1.7.0
# A release that `go install` can build: newer ones replace modules or need a newer Go.
readonly temporal_go_version=v1.5.1

checkout=$(cd "$(dirname "$0")/.." && pwd)
tools=$checkout/.local/tools
PATH=$tools/bin:$PATH
missing_packages=()

have() { command -v "$1" >/dev/null; }

step() { "$checkout/scripts/step.sh" "$@"; }

have_postgres() { have initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; }

have_pgbouncer() { have pgbouncer || have /usr/sbin/pgbouncer; }

have_jdk() { have javac && [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)); }

install_packages() {
	((${#missing_packages[@]})) || return 0
	local sudo=()
	((EUID == 0)) || sudo=(sudo)
	if ! have apt-get || { ((EUID != 0)) && ! have sudo; }; then
		echo "Cannot run apt-get as root here. Install these Debian packages, or your system's equivalents, and try again: ${missing_packages[*]}" >&2
		exit 1
	fi
	# Slim images lack this directory, and the JDK's package fails without it.
	# It is made before the steps, so that sudo asks for a password on a line of its own.
	"${sudo[@]}" mkdir -p /usr/share/man/man1
	step "Updating apt's package lists" "${sudo[@]}" apt-get update
	step "Installing ${missing_packages[*]} with apt" \
		"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing_packages[@]}"
	missing_packages=()
}

# install_conda PACKAGE DIRECTORY
install_conda() {
	step "Installing $1 from conda-forge into $2" \
		micromamba create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "$1"
}

# install_tool PROGRAM GO_PACKAGE [CONDA_PACKAGE] prefers a prebuilt package to a long build.
install_tool() {
	local program=$1 go_package=$2 conda_package=${3:-}
	mkdir -p "$tools/bin"
	rm -f "$tools/bin/$program"
	if [[ $conda_package ]] && have micromamba && install_conda "$conda_package" "$tools/$program"; then
		ln -s "../$program/bin/$program" "$tools/bin/$program"
		return
	fi
	step "Building $go_package into $tools, which can take a few minutes" env GOBIN="$tools/bin" go install "$go_package"
}

setup_servers() {
	have_postgres || missing_packages+=(postgresql)
	have_jdk || missing_packages+=(default-jdk-headless)
	have mvn || missing_packages+=(maven)
	install_packages
	if ! have_jdk; then
		echo "RocketMQ needs JDK 17 or later, but the javac on PATH is older. Put a newer JDK first on PATH." >&2
		exit 1
	fi
}

# install_other_postgres VERSION links .local/tools/other-postgres/VERSION to a further Postgres for the store's
# tests. Without micromamba there is no link, and scripts/test.sh decides what that means.
install_other_postgres() {
	local prefix=$tools/postgresql-$1
	# Under root the server runs as the user postgres, who may not be allowed into the checkout.
	((EUID != 0)) || prefix=/var/cache/reprise/postgresql-$1
	# The stamp tells a whole installation from an interrupted one.
	if [[ ! -e $prefix/installed ]]; then
		have micromamba || return 0
		rm -rf "$prefix"
		(umask 022 && install_conda "postgresql=$1" "$prefix")
		touch "$prefix/installed"
	fi
	mkdir -p "$tools/other-postgres"
	ln -s "$prefix" "$tools/other-postgres/$1"
}

have_node() { have node && node -e 'const [major, minor] = process.versions.node.split(".").map(Number); process.exit(major > 20 || major === 20 && minor >= 19 ? 0 : 1)'; }

# Node.js runs the console's linters and the tests' sign-in provider. Debian 12's is too old for them.
setup_node() {
	if ! have_node; then
		if ! have micromamba; then
			echo "The linters and the tests need Node.js 20.19 or later. Put one on PATH, or install micromamba, and try again." >&2
			exit 1
		fi
		install_conda "nodejs=$node_version" "$tools/nodejs"
		mkdir -p "$tools/bin"
		ln -sf ../nodejs/bin/node ../nodejs/bin/npm "$tools/bin"
		hash -r
	fi
	[[ $checkout/node_modules/.package-lock.json -nt $checkout/package-lock.json ]] ||
		step "Installing the npm packages" npm ci --prefix "$checkout" --no-audit --no-fund
}

setup_tests() {
	have chromium || missing_packages+=(chromium)
	have_pgbouncer || missing_packages+=(pgbouncer)
	have ss || missing_packages+=(iproute2)
	# The race detector needs a C compiler.
	have gcc || missing_packages+=(gcc libc6-dev)
	install_packages
	have temporal ||
		install_tool temporal "github.com/temporalio/cli/cmd/temporal@$temporal_go_version" "temporalio-cli=$temporal_conda_version"
	have aws-lambda-rie || install_tool aws-lambda-rie \
		"github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@$lambda_emulator_version"
	rm -rf "$tools/other-postgres"
	for version in "${other_postgres_versions[@]}"; do
		install_other_postgres "$version"
	done
	setup_node
}

setup_bench() {
	have_pgbouncer || missing_packages+=(pgbouncer)
	if ! have redis-server && have micromamba; then
		install_conda "redis-server=$redis_version" "$tools/redis-server"
		mkdir -p "$tools/bin"
		ln -sf ../redis-server/bin/redis-server "$tools/bin"
	fi
	have redis-server || missing_packages+=(redis-server)
	install_packages
}

# The pinned versions are used even where others are on PATH, so that every machine reports the same.
setup_linters() {
	setup_node
	local stamp=$tools/linters-$golangci_lint_version-$workflowcheck_version
	[[ -e $stamp ]] && return
	install_tool golangci-lint "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint_version" "golangci-lint=$golangci_lint_version"
	install_tool workflowcheck "go.temporal.io/sdk/contrib/tools/workflowcheck@$workflowcheck_version"
	rm -f "$tools"/linters-*
	touch "$stamp"
}

for group in "$@"; do
	case $group in
	servers | tests | linters | bench) "setup_$group" ;;
	*)
		echo "Unknown group '$group'. Choose from servers, tests, linters and bench." >&2
		exit 2
		;;
	esac
done
