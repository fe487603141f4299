# Runbooks to copy. Change `project`, `run_on` and each `enum` to yours, read the scripts, and then:
#   stardust-mcp apply runbooks.yaml
# Scripts run as the node's login user. docs/runbooks.md has the rest.
runbooks:
  # Linux, with GNU or BusyBox tools. Only root can empty the files of other users' processes.
  - name: free_log_disk
    project: shop
    description: >
      Free space on the disk that holds the logs. It empties log files that were deleted while a process still holds
      them open, without a restart, and removes old rotated logs. Their contents are lost. Current logs stay.
    run_on: {tag: web}
    params:
      folder: {type: string, enum: [/var/log], default: /var/log}
      days: {type: integer, minimum: 0, default: 7, description: Remove rotated logs older than this}
      max_used: {type: integer, minimum: 1, maximum: 100, default: 90, description: Fail if more percent stay in use}
    preview: |
      cd -P "$PARAM_FOLDER" || exit
      for fd in $(find -L /proc/[0-9]*/fd -maxdepth 1 -type f -links 0 2>/dev/null); do
        file=$(readlink "$fd")
        case $file in *.journal*) continue ;; "$PWD"/*) ;; *) continue ;; esac
        [ "$(stat -Lc %d "$fd")" = "$(stat -c %d .)" ] || continue
        echo "Would empty $file: $(stat -Lc %s "$fd") bytes, held by $(cat "${fd%/fd/*}/comm")"
      done
      find . -xdev -type f -mtime "+$PARAM_DAYS" \( -name '*.gz' -o -name '*.[0-9]' -o -name '*-20[0-9][0-9][01][0-9][0-3][0-9]' \) \
        -exec printf 'Would remove %s\n' {} +
      df -Ph .
    script: |
      cd -P "$PARAM_FOLDER" || exit
      for fd in $(find -L /proc/[0-9]*/fd -maxdepth 1 -type f -links 0 2>/dev/null); do
        file=$(readlink "$fd")
        # journald maps its files into memory, and would crash.
        case $file in *.journal*) continue ;; "$PWD"/*) ;; *) continue ;; esac
        # A container's file can have the same path.
        [ "$(stat -Lc %d "$fd")" = "$(stat -c %d .)" ] || continue
        true >"$fd" && echo "Emptied $file, held by $(cat "${fd%/fd/*}/comm")"
      done
      find . -xdev -type f -mtime "+$PARAM_DAYS" \( -name '*.gz' -o -name '*.[0-9]' -o -name '*-20[0-9][0-9][01][0-9][0-3][0-9]' \) \
        -exec rm -fv {} +
    verify: |
      used=$(df -P "$PARAM_FOLDER" | awk 'NR == 2 { print $5 + 0 }')
      echo "The disk is $used% full."
      [ "$used" -le "$PARAM_MAX_USED" ]

  # Needs a NOPASSWD rule in sudoers for each command after `sudo -n`.
  - name: reload_service
    project: shop
    description: Test a service's config, and reload the service only if it passes. One node at a time.
    run_on: {tag: web}
    params:
      service: {type: string, enum: [nginx, haproxy, ssh]}
    preview: |
      case $PARAM_SERVICE in
        nginx) sudo -n nginx -t ;;
        haproxy) sudo -n haproxy -c -f /etc/haproxy/haproxy.cfg ;;
        ssh) sudo -n sshd -t ;;
      esac
    script: |
      set -e
      case $PARAM_SERVICE in
        nginx) sudo -n nginx -t ;;
        haproxy) sudo -n haproxy -c -f /etc/haproxy/haproxy.cfg ;;
        ssh) sudo -n sshd -t ;;
        *) echo "No test is written for $PARAM_SERVICE."; exit 1 ;;
      esac
      sudo -n systemctl reload "$PARAM_SERVICE"
    verify: systemctl is-active "$PARAM_SERVICE"
    timeout: 60

  # Let's Encrypt limits how often a name can be issued, hence the approval.
  - name: renew_certificate
    project: shop
    description: Renew a TLS certificate with certbot if it is due, and reload nginx.
    run_on: {tag: web}
    approval: true
    params:
      name:
        type: string
        pattern: '[a-z0-9][a-z0-9.-]*'
        maxLength: 253
        description: The certificate's name in certbot, usually its first domain
    preview: sudo -n openssl x509 -noout -subject -enddate -in "/etc/letsencrypt/live/$PARAM_NAME/cert.pem"
    script: |
      set -e
      sudo -n certbot renew --non-interactive --no-random-sleep-on-renew --cert-name "$PARAM_NAME"
      sudo -n nginx -t
      sudo -n systemctl reload nginx
    # It must hold for another 14 days.
    verify: sudo -n openssl x509 -noout -enddate -checkend 1209600 -in "/etc/letsencrypt/live/$PARAM_NAME/cert.pem"
