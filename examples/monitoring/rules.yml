# Alert rules for the metrics of `stepwatch watch --prometheus FILE`. List this file under
# `rule_files` in prometheus.yml. The watcher has already waited for proof, so they fire at once.
groups:
  - name: stepwatch
    rules:
      - alert: TrainingJobStopped
        # The file stays when the watcher has gone, so a crash counts for an hour.
        expr: >
          stepwatch_alert{kind=~"hang|crash"}
          and on (instance, folder) time() - stepwatch_updated_timestamp_seconds < 3600
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.folder }}: {{ $labels.kind }}{{ with $labels.ranks }}, at rank {{ . }}{{ end }}"
          description: "`stepwatch status` on that folder says what has happened."

      # A restart can clear an alert between two scrapes.
      - alert: TrainingJobRestarted
        expr: >
          increase(stepwatch_alerts_raised_total{kind=~"hang|crash"}[15m]) > 0
          and on (instance, folder, kind) stepwatch_alerts == 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.folder }}: went on after a {{ $labels.kind }}"

      - alert: TrainingJobSlow
        expr: >
          stepwatch_alert_cost_ratio{kind=~"slow_rank|slow_link|slowdown"}
          and on (instance, folder) stepwatch_job_running == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.folder }}: {{ $labels.kind }}{{ with $labels.ranks }}, at rank {{ . }}{{ end }}
            costs {{ $value | humanizePercentage }} of each step
          description: "`stepwatch summary` on that folder gives the evidence."

      - alert: TrainingJobUnwatched
        expr: >
          time() - stepwatch_updated_timestamp_seconds > 300 < 3600
          and on (instance, folder) stepwatch_job_running == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.folder }}: the watcher has stopped while the job was running"
