# Example alerts. docs/monitoring.md describes the metrics.
groups:
  - name: coord
    rules:
      - alert: CoordCoordinatorAbsent
        expr: absent(coord_jobs_ended_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: coordd does not answer. Jobs go on, but none can be started, stopped or restarted.

      - alert: CoordNodeLost
        expr: coord_node_state{state="lost"} == 1 unless ignoring (state) coord_node_excluded == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is silent. If that is meant, run coordctl drain {{ $labels.node }}."

      - alert: CoordHardwareFault
        expr: coord_health_problem{severity="fault"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.node }}{{ with $labels.card }} card {{ . }}{{ end }} has the fault
            {{ $labels.code }}. See coordctl health.

      - alert: CoordJobNotRunning
        # Without the state, so that a job that goes from one of these to the next still counts.
        expr: max without (state) (coord_job_info{state!="running"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} has not been running for 30 minutes. See coordctl status.

      - alert: CoordJobKeepsRestarting
        expr: coord_job_restarts_total - min_over_time(coord_job_restarts_total[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} has restarted {{ $value }} times in an hour.

      - alert: CoordDiskNearlyFull
        expr: coord_state_free_bytes < 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The state directory of {{ $labels.instance }} has less than 1 GiB of room.

      - alert: CoordKubeletUnreachable
        expr: coord_agent_kubelet_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hands out no cards, as its kubelet does not answer."

      - alert: CoordKubernetesOutOfDate
        expr: increase(coord_kubernetes_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: coordd cannot update Kubernetes. Its log says why.
