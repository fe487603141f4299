# The demo. What depends on this machine is filled in by `serve --demo`.
projects:
  - name: demo
    remark: Made by serve --demo
    members:  # empty groups: put a user in one to see the admin in that role
      - {group: demo-viewers, role: viewer}
      - {group: demo-operators, role: operator}
      - {group: demo-approvers, role: approver}
      - {group: demo-admins, role: admin}

nodes:
  - name: this-machine
    project: demo
    kind: local
    tags: [demo]

apps:
  - name: checkout
    project: demo
    display_name: Checkout
    remark: A small web app. It answers the command ping, and fails some payments while FAIL_EVERY is above 0.
    commands:
      list-files: ls -l

deploys:
  - name: checkout
    build_node: this-machine
    allowed_refs: [refs/tags/v*]
    health_check: http://127.0.0.1:{port}/health
    service: checkout-api
    verify:
      seconds: 4
      urls: ["http://127.0.0.1:{port}/"]
      max_error_rate: 40  # every fourth payment fails on purpose
      min_calls: 3
    drain_seconds: 2  # once a Traefik polls. With alternate_port as well, a release would drop no request through it
    targets:
      - node: this-machine

pipelines:
  - name: checkout-main
    deploy: checkout
    auto_deploy: true

metric_sources:
  - name: demo-prometheus
    project: demo
    url: http://127.0.0.1:9090
    enable: false
    remark: The demo starts no Prometheus. If one of yours runs at this address, enable this and agents can query it.

clusters:
  - name: checkout
    project: demo
    service: checkout-api

routes:
  - name: checkout
    project: demo
    cluster: checkout
    path: /checkout
    strip_prefix: true

runbooks:
  - name: show_notice
    project: demo
    description: Show a notice on checkout's front page in place of its greeting, until the next release
    run_on: {app: checkout}
    params:
      text: {type: string, pattern: '[\w .,:!-]+', maxLength: 200, default: Back in five minutes}
    preview: echo "Version $RELEASE_VERSION would say '$PARAM_TEXT' instead of '$(cat notice 2>/dev/null || echo "$GREETING")'."
    script: |
      cp notice notice.before 2>/dev/null || rm -f notice.before
      printf %s "$PARAM_TEXT" >notice
    verify: test "$(cat notice)" = "$PARAM_TEXT"
    undo: mv notice.before notice 2>/dev/null || rm -f notice
