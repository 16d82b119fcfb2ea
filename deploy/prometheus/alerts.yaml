# Every bridge reports the same gauges, so the rules take their maximum.
# With several installations in one Prometheus, add the label that tells them apart to each "by" and "on".
groups:
  - name: reprise
    rules:
      - alert: RepriseBridgeAbsent
        expr: absent(reprise_database_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No bridge is reporting, so failures are not being taken in
          action: Look at the bridges' logs and at the scrape settings.

      - alert: RepriseDatabaseDown
        expr: reprise_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres"
          action: Run `reprise doctor`. Messages wait on the broker meanwhile.

      - alert: RepriseRetriesOverdue
        expr: |
          max by (route) (reprise_overdue_seconds) > 300
            unless on (route) (reprise_route_paused == 1 or reprise_breaker_state{state="open"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Retries on {{ $labels.route }} are {{ $value | humanizeDuration }} overdue"
          action: Run `reprise doctor`. No worker is running, Temporal is down, or the workers cannot keep up.

      - alert: RepriseBreakerOpen
        expr: max by (route) (reprise_breaker_state{state!="closed"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The target of {{ $labels.route }} is unreachable"
          action: Run `reprise routes list` for the cause, and bring the target back.

      - alert: RepriseDeadLetterSurge
        expr: max by (route) (reprise_parked_messages - min_over_time(reprise_parked_messages[10m])) >= 100
        labels: {severity: critical}
        annotations:
          summary: "The DLQ of {{ $labels.route }} grew by {{ $value }} in 10 minutes"
          action: Run `reprise dlq causes --since 1h`.

      - alert: RepriseBacklogGrowing
        expr: max by (route) (reprise_backlog_messages > 1000 and deriv(reprise_backlog_messages[10m]) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait on {{ $labels.route }}, and the number is rising"
          action: Run `reprise retries list --limit 20` to see why they fail.

      - alert: RepriseDeadLettersUnattended
        expr: max by (route) (reprise_oldest_parked_seconds) > 86400
        labels: {severity: warning}
        annotations:
          summary: "A dead letter on {{ $labels.route }} has been parked for over a day"
          action: Redrive it or discard it.

      - alert: RepriseRoutePaused
        expr: max by (route) (reprise_route_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} has been paused for an hour"
          action: Run `reprise audit` to see who paused it and why.

      - alert: RepriseRouteTroubled
        expr: max by (route, kind) (reprise_troubles) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} has trouble of the kind {{ $labels.kind }}"
          action: Run `reprise routes list`, which says what it is.

      - alert: RepriseKeyBlocked
        expr: max by (route) (reprise_oldest_blocked_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "An order key on {{ $labels.route }} has been blocked for over an hour"
          action: Run `reprise retries blocked`, and redrive or discard what it is behind.

      - alert: RepriseConfigRefused
        expr: reprise_config_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its new configuration"
          action: Run `reprise routes list`, which says why.
