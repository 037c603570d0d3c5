from types import SimpleNamespace


def plan_data_from_file(path):
    subtask = SimpleNamespace(uid="first", obj_id="003_cracker_box-0")
    return SimpleNamespace(dataset="scenes", plans=[SimpleNamespace(subtasks=[subtask])])
