# For `promtool test rules`. Each alert has a series that raises it, and some that nearly do.
rule_files:
  - ../../deploy/monitoring/alerts.yml
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="gone",job="gpus"}', values: 1 1 0x40}
      - {series: 'cotenant_build_info{instance="gone",job="gpus"}', values: 1 1 stale}
      - {series: 'up{instance="restarted",job="gpus"}', values: 1x32 0 0 0 1x10}
      - {series: 'cotenant_build_info{instance="restarted",job="gpus"}', values: 1x45}
      - {series: 'up{instance="gone",job="another"}', values: 0x40}

      - {series: 'cotenant_gpu_readable{gpu="lost"}', values: 1 0x40}
      - {series: 'cotenant_gpu_readable{gpu="sound"}', values: 1x40}

      - {series: 'cotenant_tenant_state{tenant="long",state="stuck"}', values: 1x40}
      - {series: 'cotenant_tenant_state{tenant="briefly",state="stuck"}', values: 0x32 1x8}
      - {series: 'cotenant_tenant_state{tenant="briefly",state="idle"}', values: 1x40}

      - {series: 'cotenant_tenant_waited_seconds_total{tenant="always"}', values: 0+60x40}
      - {series: 'cotenant_tenant_waited_seconds_total{tenant="half"}', values: 0+30x40}
      - {series: 'cotenant_tenant_waited_seconds_total{tenant="paused"}', values: 0+60x40}
      - {series: 'cotenant_tenant_state{tenant="paused",state="paused"}', values: 1x40}
      - {series: 'cotenant_tenant_state{tenant="always",state="paused"}', values: 0x40}

      - {series: 'cotenant_tenant_handover_seconds_total{tenant="half"}', values: 0+30x40}
      - {series: 'cotenant_tenant_handover_seconds_total{tenant="tenth"}', values: 0+6x40}

      - {series: 'cotenant_tenant_memory_bytes{tenant="long",state="spilled"}', values: 9x40}
      - {series: 'cotenant_tenant_memory_bytes{tenant="long",state="swapped"}', values: 9x40}
      - {series: 'cotenant_tenant_memory_bytes{tenant="late",state="spilled"}', values: 0x20 9x20}

      - {series: 'cotenant_tenant_disk_bytes{tenant="long"}', values: 9x40}
      - {series: 'cotenant_tenant_disk_bytes{tenant="never"}', values: 0x40}

    promql_expr_test:
      - eval_time: 35m
        expr: count by (alertname, instance, gpu, tenant) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="CotenantDown",instance="gone"}', value: 1}
          - {labels: '{alertname="CotenantGpuUnreadable",gpu="lost"}', value: 1}
          - {labels: '{alertname="CotenantTenantStuck",tenant="long"}', value: 1}
          - {labels: '{alertname="CotenantTenantStarved",tenant="always"}', value: 1}
          - {labels: '{alertname="CotenantThrashing",tenant="half"}', value: 1}
          - {labels: '{alertname="CotenantTenantSpilled",tenant="long"}', value: 1}
          - {labels: '{alertname="CotenantSwappingToDisk",tenant="long"}', value: 1}

  - interval: 1m
    input_series:
      - series: 'cotenant_tenant_state{instance="a",job_name="train",user="ada",state="stuck"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 6m
        alertname: CotenantTenantStuck
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job_name: train, user: ada, state: stuck}
            exp_annotations:
              summary: train of ada on a is stuck
              description: "Its memory cannot be moved, so others spill or fail. `cotenant status` says why."
