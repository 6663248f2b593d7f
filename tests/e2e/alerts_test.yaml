# For promtool test rules. Each alert fires when it should, and not for the series beside it.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'coord_jobs_ended_total{state="failed"}', values: 0x10 stale}
    alert_rule_test:
      - {alertname: CoordCoordinatorAbsent, eval_time: 14m}
      - alertname: CoordCoordinatorAbsent
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: coordd does not answer. Jobs go on, but none can be started, stopped or restarted.

  - interval: 1m
    input_series:
      - {series: 'coord_node_state{node="gone",state="lost"}', values: 1x10}
      - {series: 'coord_node_state{node="drained",state="lost"}', values: 1x10}
      - {series: 'coord_node_state{node="brief",state="lost"}', values: 0x7 1x2}
      - {series: 'coord_node_excluded{node="gone"}', values: 0x10}
      - {series: 'coord_node_excluded{node="drained"}', values: 1x10}
      - series: coord_health_problem{node="n1",card="3",code="xid-79",severity="fault"}
        values: 1x10
      - series: coord_health_problem{node="n2",code="driver",severity="fault"}
        values: 1x10
      - series: coord_health_problem{node="n1",card="4",code="xid-13",severity="notice"}
        values: 1x10
      - {series: 'coord_state_free_bytes{instance="full"}', values: 1000000x10}
      - {series: 'coord_state_free_bytes{instance="roomy"}', values: 2000000000x10}
      - {series: 'coord_agent_kubelet_up{instance="n1"}', values: 0x10}
      - {series: 'coord_agent_kubelet_up{instance="n2"}', values: 1x10}
    alert_rule_test:
      - alertname: CoordNodeLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: gone, state: lost}
            exp_annotations: {summary: "gone is silent. If that is meant, run coordctl drain gone."}
      - alertname: CoordHardwareFault
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, card: "3", code: xid-79}
            exp_annotations: {summary: n1 card 3 has the fault xid-79. See coordctl health.}
          - exp_labels: {severity: warning, node: n2, code: driver}
            exp_annotations: {summary: n2 has the fault driver. See coordctl health.}
      - alertname: CoordDiskNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations: {summary: The state directory of full has less than 1 GiB of room.}
      - alertname: CoordKubeletUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations: {summary: "n1 hands out no cards, as its kubelet does not answer."}

  - interval: 1m
    input_series:
      - {series: 'coord_job_info{job_id="1",state="running"}', values: 1x40}
      - {series: 'coord_job_info{job_id="2",state="diagnosing"}', values: 1x19 stale}
      - {series: 'coord_job_info{job_id="2",state="restarting"}', values: _x20 1x20}
      - {series: 'coord_job_restarts_total{job_id="1"}', values: 7x20 8x20}
      - {series: 'coord_job_restarts_total{job_id="2"}', values: 0x10 1x10 2x10 3x10}
      - {series: 'coord_kubernetes_failures_total{instance="failing"}', values: 0+4x40}
      - {series: 'coord_kubernetes_failures_total{instance="mended"}', values: 0x30 9x10}
    alert_rule_test:
      - alertname: CoordJobNotRunning
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: "2"}
            exp_annotations: {summary: Job 2 has not been running for 30 minutes. See coordctl status.}
      - alertname: CoordJobKeepsRestarting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: "2"}
            exp_annotations: {summary: Job 2 has restarted 3 times in an hour.}
      - alertname: CoordKubernetesOutOfDate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: failing}
            exp_annotations: {summary: coordd cannot update Kubernetes. Its log says why.}
