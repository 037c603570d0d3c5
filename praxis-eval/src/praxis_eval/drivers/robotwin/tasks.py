"""RoboTwin's 50 tasks: the step limit, and the task's attributes that hold what is moved and where
it goes. Where several things are moved, the target is one of them."""

from typing import NamedTuple


class Task(NamedTuple):
    steps: int
    target: str
    goal: str | None = None


TASKS = {
    "adjust_bottle": Task(400, "bottle"),
    "beat_block_hammer": Task(400, "hammer", "block"),
    "blocks_ranking_rgb": Task(1200, "block1"),
    "blocks_ranking_size": Task(1200, "block1"),
    "click_alarmclock": Task(400, "alarm"),
    "click_bell": Task(400, "bell"),
    "dump_bin_bigbin": Task(600, "deskbin", "dustbin"),
    "grab_roller": Task(400, "roller"),
    "handover_block": Task(800, "box", "target_box"),
    "handover_mic": Task(600, "microphone"),
    "hanging_mug": Task(900, "mug", "rack"),
    "lift_pot": Task(400, "pot"),
    "move_can_pot": Task(400, "can", "pot"),
    "move_pillbottle_pad": Task(400, "pillbottle", "pad"),
    "move_playingcard_away": Task(400, "playingcards"),
    "move_stapler_pad": Task(400, "stapler", "pad"),
    "open_laptop": Task(700, "laptop"),
    "open_microwave": Task(1500, "microwave"),
    "pick_diverse_bottles": Task(400, "bottle1"),
    "pick_dual_bottles": Task(400, "bottle1"),
    "place_a2b_left": Task(400, "object", "target_object"),
    "place_a2b_right": Task(400, "object", "target_object"),
    "place_bread_basket": Task(700, "bread", "breadbasket"),
    "place_bread_skillet": Task(500, "bread", "skillet"),
    "place_burger_fries": Task(500, "hamburg", "tray"),
    "place_can_basket": Task(700, "can", "basket"),
    "place_cans_plasticbox": Task(800, "object1", "plasticbox"),
    "place_container_plate": Task(400, "container", "plate"),
    "place_dual_shoes": Task(600, "left_shoe", "shoe_box"),
    "place_empty_cup": Task(500, "cup", "coaster"),
    "place_fan": Task(400, "fan", "pad"),
    "place_mouse_pad": Task(400, "mouse", "target"),
    "place_object_basket": Task(700, "object", "basket"),
    "place_object_scale": Task(400, "object", "scale"),
    "place_object_stand": Task(400, "object", "displaystand"),
    "place_phone_stand": Task(400, "phone", "stand"),
    "place_shoe": Task(500, "shoe", "target_block"),
    "press_stapler": Task(400, "stapler"),
    "put_bottles_dustbin": Task(1700, "bottles", "dustbin"),
    "put_object_cabinet": Task(700, "object", "cabinet"),
    "rotate_qrcode": Task(400, "qrcode"),
    "scan_object": Task(500, "scanner", "object"),
    "shake_bottle": Task(700, "bottle"),
    "shake_bottle_horizontally": Task(700, "bottle"),
    "stack_blocks_three": Task(1200, "block3", "block2"),
    "stack_blocks_two": Task(800, "block2", "block1"),
    "stack_bowls_three": Task(1200, "bowl3", "bowl2"),
    "stack_bowls_two": Task(900, "bowl2", "bowl1"),
    "stamp_seal": Task(400, "seal", "target"),
    "turn_switch": Task(400, "switch"),
}

SET_BY_THE_EXPERT = ("arm_tag", "origin_z")
"""Three tasks check success with these attributes, which only `play_once` sets."""

ONLY_BLOCKS = [task for task in TASKS if "blocks" in task or task == "handover_block"]
"""These need no object from its assets."""
