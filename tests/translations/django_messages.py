"""Django's own messages that the pages show, and whose Chinese there is missing, wrong or stiff.

The console's catalog translates them again, and overrules Django's.
"""

from django.contrib.auth import password_validation
from django.core import validators
from django.forms import fields
from django.utils import timesince

# How each message begins, by the module that has it.
BEGINNINGS = {
    fields: (
        "This field is required.",
        "Enter a whole number.",
        "Enter a number.",
        "Enter a valid date.",
        "Select a valid choice.",
        "The submitted file is empty.",
        "Ensure this filename has at most",
    ),
    validators: (
        "Ensure this value is less than or equal to",
        "Ensure this value is greater than or equal to",
        "Ensure this value has at least",
        "Ensure this value has at most",
        "Null characters are not allowed.",
    ),
    password_validation: ("This password is too short.", "This password is too common."),
    timesince: ("%(num)d month", "%(num)d day"),
}
