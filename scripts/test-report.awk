# Condenses the output of `go test -v` to a line per package, the output of tests
# that did not pass, and totals. Exits 1 on any failure or skip, or if no test ran.

function show(test) {
	printf "%s", output[test]
	delete output[test]
}

function top_level(name) {
	sub(/\/.*/, "", name)
	return name
}

# A race report lands among the output of whichever test printed last, which may pass.
/^WARNING: DATA RACE$/ { in_race = 1 }
in_race {
	print
	if (/^=+$/) in_race = 0
	next
}

/^=== / { current = top_level($3); next }

/^ *--- (PASS|FAIL|SKIP): / {
	count[$2]++
	current = top_level($3)
	if ($2 != "PASS:") {
		show(current)
		print
	} else if ($3 == current) {
		delete output[current]
	}
	current = ""
	next
}

/^(ok|FAIL)[ \t]/ {
	if ($1 == "FAIL") {
		broken = 1
		# A panic or a timeout leaves tests without a verdict.
		for (test in output) printf "%s", output[test]
	}
	split("", output)
	current = ""
	print
	fflush()
	next
}

/^(PASS|FAIL)$/ || /\[no test files\]$/ { next }

{ output[current] = output[current] $0 "\n" }

END {
	printf "%d passed, %d failed, %d skipped\n", count["PASS:"], count["FAIL:"], count["SKIP:"]
	exit broken || count["FAIL:"] || count["SKIP:"] || !count["PASS:"]
}
