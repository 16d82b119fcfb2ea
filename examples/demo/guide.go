package main

import (
	"strconv"
	"strings"

	"github.com/reprise-mq/reprise/internal/view"
)

const guide = `
Console      {console}
Function     {function}
Temporal UI  {workflow_url}

In another terminal, in this directory:
  export REPRISE_URL={console}

Redrive the parked order, whose stock is now free, with either of:
  bin/reprise dlq redrive {id} --wait
  temporal workflow signal --address {temporal} --name redrive --workflow-id '{workflow}'

Then stage an incident. In the browser:
  1. On the function's page, break the gateway and send a surge.
  2. In the console, watch the DLQ fill, open Causes, and redrive the largest. Its canary stops the job.
  3. Fix the gateway, resume the job, redrive the failed ones, and read the audit trail.
Or in the terminal:
  curl -X POST {function}/break {function}/surge
  bin/reprise routes list    # repeat until the orders have run out of retries and are parked
  bin/reprise dlq causes
  bin/reprise dlq redrive --error gateway --wait
  curl -X POST {function}/fix
  bin/reprise dlq redrive --error gateway --reason "the gateway is back" --wait
  bin/reprise audit

Ctrl-C stops everything. The data stays in {data}.`

func (d *demo) printGuide(parked view.DeadLetter) {
	d.out.Println(strings.NewReplacer(
		"{console}", d.consoleURL,
		"{function}", d.functionURL,
		"{temporal}", d.stack.TemporalAddress,
		"{data}", d.dataDir,
		"{id}", strconv.FormatInt(parked.ID, 10),
		"{workflow}", parked.WorkflowID,
		"{workflow_url}", parked.WorkflowURL,
	).Replace(guide))
}
