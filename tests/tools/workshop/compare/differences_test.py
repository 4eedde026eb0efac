import json
import unittest

from tools.workshop.compare.differences import Answer, differences


def found(old, new):
    answers = (Answer(0, json.dumps(value), "") for value in (old, new))
    return {difference.path: difference.added for difference in differences(*answers, "json")}


class DifferencesTest(unittest.TestCase):
    def test_only_a_new_key_is_harmless(self):
        old = {"ranks": [{"bytes": 1}], "gone": None, "notes": [], "eager": True}
        new = {"ranks": [{"bytes": 2, "lines": []}], "notes": ["new"], "eager": 1}
        harmful = dict.fromkeys([".ranks[].bytes", ".gone", ".notes[]", ".eager"], False)
        self.assertEqual(found(old, new), harmful | {".ranks[].lines": True})

    def test_the_order_of_keys_is_no_difference(self):
        self.assertEqual(found({"a": 1, "b": 2}, {"b": 2, "a": 1}), {})

    def test_statuses_messages_and_reports_count(self):
        old = Answer(1, "Fits\n", "check failed")
        for new, path in [
            (Answer(0, "Fits\n", "check failed"), "exit status"),
            (Answer(1, "Fits\n", "failed"), "message"),
            (Answer(1, "Fits", "check failed"), "text"),
        ]:
            self.assertEqual([each.path for each in differences(old, new, "text")], [path])
