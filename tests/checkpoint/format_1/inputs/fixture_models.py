from river import linear_model, preprocessing

logistic = preprocessing.StandardScaler() | linear_model.LogisticRegression()
