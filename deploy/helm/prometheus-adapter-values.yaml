# Values for the prometheus-adapter chart, which then serves the metric that fenc's autoscaler reads.
rules:
  custom:
    - seriesQuery: fenc_pending_requests{namespace!="", pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      # One scrape catches a single instant, so several are averaged.
      metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[2m]))
