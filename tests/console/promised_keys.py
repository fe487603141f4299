"""The keys that programs rely on. They may grow, and never shrink. A list's are those of its records."""

_PROVIDER = "id app_id service_id service_name client node_id enable version weight scope tag address healthy"

RESOURCES = {
    "project": "id name enable nodes apps remark create_time",
    "node": "id project_id name code enable category tags status os architecture machine_name ip cpu memory "
    "last_active remark create_time",
    "app": "id project_id name display_name category enable version commands remark create_time",
    "deploy": "id project_id app_id name category enable nodes version port repository branch health_check remark "
    "create_time",
    "pipeline": "id project_id deploy_id name branch build_node_id deploy_node_ids auto_deploy enable has_secret "
    "remark create_time",
    "service": f"{_PROVIDER} last_check create_time",
}
RESULTS = {
    "node_send_command": "command_id node_id node_name command args status exit_code reply stderr",
    "node_upgrade": "command_id node_id node_name channel status reply",
    "app_send_command": "app_id app_name command args status reply instances",
    "app_resolve_service": "service_name total records",
    **dict.fromkeys(("app_start", "app_stop", "app_restart"), "job_id status app_id app_name action nodes"),
    "config_get": "app_id app_name scope version total records",
    "config_set": "app_id app_name written_count published publish_version",
    "deploy_compile": "job_id status deploy_id deploy_name build_node_id version",
    "deploy_install": "job_id status deploy_id deploy_name node_id version",
    "pipeline_trigger": "run_id pipeline_id status trigger_source branch create_time",
    "pipeline_get_run": "run_id pipeline_id status trigger_source commit_id commit_message branch steps",
    "pipeline_cancel": "run_id cancelled message",
}
RECORDS = {
    "node_list_online": "id node_id project_id name ip category update_time",
    "node_search": "id project_id name code ip category enable status machine_name last_active",
    "app_list_online": "id app_id project_id name client ip category node_id process_id version update_time",
    "app_resolve_service": "service_name client version address scope tag weight update_time",
    "app_search_service": f"{_PROVIDER} update_time",
    "config_get": "key value",
    "deploy_list": "id project_id app_id name category repository branch enable version",
    "deploy_list_versions": "id deploy_id version enable size hash commit_id commit_log commit_time create_time",
    "deploy_list_history": "id deploy_id node_id action success remark version token_name create_time",
    "deploy_list_nodes": "id deploy_id deploy_name node_id ip enable version port last_active",
    "gateway_list_routes": "id name enable priority domain path methods cluster_id strip_prefix update_time",
    "gateway_list_clusters": "id name enable load_balance health_path health_interval session_sticky node_count "
    "active_node_count update_time",
    "monitor_trace_search": "id app_id name client_id total errors error_rate avg_cost max_cost min_cost start_time "
    "end_time sample_trace_ids",
    "monitor_alarm_list": "id app_id node_id name category status content times start_time end_time duration",
    "get_audit_log": "id tool action success outcome error duration_ms time caller_ip",
}
