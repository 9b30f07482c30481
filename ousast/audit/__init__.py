"""The Runs that users start.

Start at `audit.py`: it runs a `Plan` of Tasks (`plan`, `runner_plan`, `run_file`) on the models of a `ModelPlan`. The
Tasks are in `native_tasks`, `runner_tasks` and `review_tasks`, and share an `AuditContext`. The other Runs are
`fixing`, `learning`, and `questions`, which serves `asking` and `bulk_reading`.
"""
