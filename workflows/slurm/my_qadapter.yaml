# FireWorks queue adapter: each SLURM job is one hessflow worker. See docs/campaigns.md.
_fw_name: CommonAdapter
_fw_q_type: SLURM
job_name: hessflow
nodes: 1
ntasks: 1
cpus_per_task: 16
walltime: "04:00:00"
queue: null    # your partition
account: null
pre_rocket: null    # such as: source ~/hessflow/.venv/bin/activate
# With exec, SLURM's SIGTERM at the time limit reaches the worker, which requeues what it holds.
rocket_launch: exec hessflow worker --category ml --processes $SLURM_CPUS_PER_TASK
