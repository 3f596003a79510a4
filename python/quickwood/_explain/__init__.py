"""What a forest's predictions rest on: SHAP values, out-of-bag importances and proximities."""
