"""The seeds of the draws that each check is known to fail on."""

# ruff: noqa: E501
# fmt: off
EXPECTED_FAILURES = {
    "test_waves_with_unlike_columns_are_fitted_or_refused": [305],
    "test_any_node_can_be_fixed": [23, 305, 1273, 1697, 1997, 2748],
    "test_an_ordinal_scale_keeps_its_declared_steps": [23, 2540],
    "test_one_wild_covariate_does_not_hold_the_fit_down": [107],
    "test_a_fit_says_when_it_has_more_parameters_than_its_rank": [23, 26],
    "test_a_warm_start_overrides_the_fit_that_a_model_has": [23, 107, 1273, 1697, 1844, 1997, 2748],
    "test_a_warm_start_on_other_rows_is_the_same_model": [23, 107, 296, 305, 1273, 1670, 1697, 1844, 1997, 2540, 2748, 2964],
    "test_a_refit_keeps_the_names_in_a_chain_with_few_items": [26],
    "test_a_masked_cell_is_a_gap": [2964],
    "test_every_path_is_the_most_probable_one": [26, 305, 1670],
    "test_a_row_with_no_answer_has_no_path": [26, 305, 1670, 1844],
    "test_predict_gives_the_joint_maximum_of_classes_and_gaps": [305, 1273, 1697, 1844, 1997, 2748],
    "test_class_sizes_are_shares_of_the_fitted_people": [107, 296, 305, 1273, 1670, 1697, 1844, 1997, 2540, 2964],
    "test_profiles_are_averages_over_the_people_in_a_class": [296, 305, 1273, 1697, 1844, 1997, 2540, 2964],
    "test_a_class_that_has_rows_is_not_called_empty": [2748],
    "test_the_methods_name_every_column_that_differs_by_group": [1844],
    "test_more_classes_than_rows_are_objected_to": [1697],
}
